"""`hotspot review`: a page on which to label tracks."""

import re
from collections.abc import Iterable
from pathlib import Path

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table
from fusiontool.hotspot.labels.read import label_files, read_all_labels
from fusiontool.hotspot.labels.sheet import LabelSheet
from fusiontool.hotspot.reports.portraits import Footage
from fusiontool.hotspot.reports.review import write_review
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tasks.predictions import Predictor
from fusiontool.hotspot.tasks.trained import TrainedModel
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runner import Batch, Draft, Recipe, Result, Summary, run

PAGE = "review.html"


def review(config: HotspotConfig, force: bool = False, model: Path | None = None) -> Result:
    """Write `review.html` for `videos` and `classify.videos`. Extracts what is not yet extracted.

    The page starts from the config's labels, if there are any. It shows the suggestions of the
    `model` in that folder, or else of the one under `output`, if there is one.
    """
    return run(Review, config, force, model=model)


class Review(tracks.VideoStage):
    def __init__(self, config: HotspotConfig, model: Path | None) -> None:
        self.videos, files = tracks.all_videos(config), label_files(config, required=False)
        self.labels = read_all_labels(files, self.videos, config.label_names)
        self.config, self.predictor, self.model = config, None, None
        # A model that is older than the labels still makes good suggestions.
        if model or (config.output / "model" / "provenance.json").exists():
            trained = TrainedModel.find(config, model or config.output / "model")
            self.config, self.model = trained.config, str(trained.folder)
            self.predictor = Predictor(self.config, trained, self.videos)
        keys, values = ("review", "label_names"), {"after_saving": _destination(config)}
        self.recipe = Recipe("hotspot review", 2, self.config, [PAGE], keys, files, values=values)

    def prepare(self) -> Iterable[Batch]:
        if self.predictor:
            return self.predictor.batches(online=False)
        return [tracks.extraction(self.config, self.videos)]

    def gather(self, draft: Draft) -> Summary:
        config, paths = self.config, self.succeeded(self.videos)
        if self.predictor:
            videos, events, *_ = self.predictor.read(paths, online=False)
        else:
            recipes = (tracks.tracks_recipe(config, path) for path in paths.values())
            videos = [VideoTracks.read(recipe.path) for recipe in recipes]
            events = event_table(videos)
        sheet = LabelSheet.of(videos, events, self.labels, config.review.tracks)
        write_review(draft.path, sheet, Footage(config, paths), _destination(config), draft.record)
        return {
            "tracks": len(events),
            "shown": len(sheet.tracks),
            "labelled": int(sheet.tracks["given"].notna().sum()),
            "suggestions": self.model,
            "after_saving": _destination(config),
        }


def _destination(config: HotspotConfig) -> str:
    if len(config.labels) == 1 and re.fullmatch(r"[^*?]+\.csv", config.labels[0].name):
        return f"Move the saved file to {config.labels[0]}."
    return "Set the config's 'labels' to the saved file alone. It holds the earlier labels too."
