"""`hotspot train`: learn to classify tracks from labels and implants, and score on labels."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import PROBABILITY_COLUMNS, event_table
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import as_rows, headline, score
from fusiontool.hotspot.methods import CLASSIFIER_KEYS, METHODS, is_read
from fusiontool.hotspot.reports.gallery import Gallery
from fusiontool.hotspot.reports.portraits import Footage
from fusiontool.hotspot.reports.training import WITHOUT_LABELS, training_page, unlabelled_page
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tasks.fits import Fits, Round, require_means
from fusiontool.hotspot.tasks.training import LabelledVideos
from fusiontool.report.page import Page
from fusiontool.runner import Batch, Draft, Result, Shard, Summary, run
from fusiontool.runtime.config import values_at
from fusiontool.runtime.errors import listing
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.progress import log

MOST_SUSPECTS_PRINTED = 20


def train(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `model/`, `metrics.json` and `report.html`. Extracts what is not yet extracted."""
    return run(Train, config, force, shard)


class Train(tracks.VideoStage):
    def __init__(self, config: HotspotConfig) -> None:
        _warn_of_unread_keys(config)
        self.config, self.videos = config, LabelledVideos.to_split(config)
        self.recipe = self.videos.model_recipe(config)

    def prepare(self) -> Iterable[Batch]:
        batch = tracks.extraction(self.config, self.videos.paths)
        yield batch._replace(is_shared=True, check=lambda: require_means(self.config))

    def split(self, scratch: Path) -> Batch:
        require_means(self.config)
        if not self.videos.labels:
            log.info(WITHOUT_LABELS)
        self.examples = self.videos.examples(self.config)
        self.fits = Fits(self.config, self.examples, scratch)
        return self.fits.batch()

    def gather(self, draft: Draft) -> Summary:
        describe = self._with_labels if self.videos.labels else self._without_labels
        metrics, summary, page = describe(*self.fits.read(self.parts))
        shutil.copytree(self.parts[-1] / "model", draft.path, dirs_exist_ok=True)
        write_json(draft / "metrics.json", metrics)
        page.write(draft / "report.html", draft.record)
        return summary

    def _with_labels(self, model: Summary, rounds: list[Round]) -> tuple[Summary, Summary, Page]:
        """Return the metrics, their summary and the page. No implant enters a score."""
        config, examples = self.config, self.examples
        outcomes = pd.concat([r.outcomes for r in rounds], ignore_index=True) if rounds else None
        groups = examples.objects.groupby("video")["group"]
        metrics = {
            "method": config.method,
            "training_tracks": model["training_tracks"],
            "model": model,
            "split_by": config.train.split_by,
            "videos": {video: sorted(set(own)) for video, own in groups},
            "rounds": [each.notes for each in rounds],
            **examples.census(),
            "not_scored": _not_scored(config, examples, outcomes),
        }
        summary = {key: metrics[key] for key in ("method", "training_tracks", "detector")}
        if outcomes is not None:
            metrics["held_out"] = score(outcomes, config.seed)
            summary |= headline(metrics["held_out"], "held_out")
        metrics["caveats"] = self.videos.caveats(config, examples)
        summary["not_scored"] = metrics["not_scored"]
        return metrics, summary, training_page(metrics, examples, outcomes, self._gallery())

    def _without_labels(self, model: Summary, _: list[Round]) -> tuple[Summary, Summary, Page]:
        columns, videos = ["video", "track", *PROBABILITY_COLUMNS], self.examples.videos
        suspects = pd.DataFrame(model.pop("suspects"), columns=columns)
        suspects = event_table(videos).merge(suspects.astype({"video": str, "track": int}))
        listed = [
            f"{s.video}, track {s.track}, from frame {s.first_frame} in {[s.x0, s.y0, s.x1, s.y1]}."
            for s in suspects.itertuples()
        ]
        if count := len(listed):
            log.warning("%d tracks look like hot spots, and were not learnt as harmless.", count)
        summary = {
            "method": self.config.method,
            "assumed": [WITHOUT_LABELS],
            "harmless_tracks": model.pop("training_tracks") - count,
            "implanted_tracks": model["implanted_tracks"],
        }
        rows = as_rows(suspects)
        metrics = {**summary, "videos": list(self.videos.paths), "model": model, "to_review": rows}
        summary["to_review"] = listed[:MOST_SUSPECTS_PRINTED] or "nothing"
        return metrics, summary, unlabelled_page(metrics, self._gallery(), suspects)

    def _gallery(self) -> Gallery:
        footage = Footage(self.config, self.videos.paths)
        return Gallery(footage, self.examples.videos, self.videos.labels)


def _warn_of_unread_keys(config: HotspotConfig) -> None:
    keys = {*CLASSIFIER_KEYS, *(key for method in METHODS.values() for key in method.keys(config))}
    values, defaults = values_at(config, keys), values_at(config.with_defaults(), keys)
    if unread := [k for k in values if values[k] != defaults[k] and not is_read(config, k)]:
        log.warning("This model ('method' is %s) does not read %s.", config.method, listing(unread))


def _not_scored(
    config: HotspotConfig, examples: Examples, outcomes: pd.DataFrame | None
) -> dict[str, str]:
    """Why a class has no score."""
    unit, reasons = config.train.split_by, {}
    for name in CLASSES:
        if name == ANOMALY and config.train.hot_spot_against_rest:
            continue
        if outcomes is not None and (outcomes["truth"] == name).any():
            continue
        if not (examples.tracks["truth"] == name).any():
            reasons[name] = "no track has this label"
        elif not config.train.holdout:
            reasons[name] = "train.holdout is 0"
        elif outcomes is None:
            reasons[name] = f"no {unit} can be held out without taking a class from training"
        else:
            reasons[name] = f"no {unit} that was held out has this label"
    return reasons
