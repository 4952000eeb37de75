"""`hotspot review`: a page on which to label tracks."""

import re
from pathlib import Path
from typing import Any

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table
from fusiontool.hotspot.labels.read import label_files, read_all_labels
from fusiontool.hotspot.labels.sheet import LabelSheet
from fusiontool.hotspot.reports.review import write_review
from fusiontool.hotspot.stages.extract import (
    all_videos,
    ensure_tracks,
    named_inputs,
    tracks_path,
)
from fusiontool.hotspot.stages.trained import TrainedModel
from fusiontool.hotspot.stages.verdicts import Judging
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result


@stage
def review(config: HotspotConfig, force: bool = False, model: Path | None = None) -> Result:
    """Write `review.html` for `videos` and `classify.videos`. Extracts what is not yet extracted.

    The page starts from the config's labels, if there are any. It shows the suggestions of the
    `model` in that folder, or else of the one under `output`, if there is one.
    """
    target, record_path = config.output / "review.html", config.output / "review.provenance.json"
    prepare_outputs([target], named_inputs(config))
    paths, files = all_videos(config), label_files(config, required=False)
    labels = read_all_labels(files, paths, config.label_names)
    if trained := _find_model(config, model):
        config, files = trained.card.applied_to(config), [*files, *trained.files]
    extracted = ensure_tracks(config, paths)
    upstream = extracted.records
    record = Provenance.of("hotspot review", config, ("review", "label_names"), files, upstream)
    if not force and (stored := current(record, record_path, target)):
        return Result([target], stored.summary, skipped=True, failures=extracted.failures)

    failures = extracted.failures
    if trained:
        judging = Judging.of(config, trained)
        failures |= judging.run({name: paths[name] for name in upstream}).failures
        videos, events, *_ = judging.read([name for name in upstream if name not in failures])
    else:
        videos = [VideoTracks.read(tracks_path(config, name)) for name in upstream]
        events = event_table(videos)
    sheet = LabelSheet.of(videos, events, labels, config.review.tracks)
    summary: dict[str, Any] = {
        "tracks": len(events),
        "shown": len(sheet.tracks),
        "labelled": int(sheet.tracks["given"].notna().sum()),
        "suggestions": str(trained.folder) if trained else None,
        "after_saving": _destination(config),
    }
    with recorded(record_path, record.with_summary(summary)):
        write_review(target, sheet, summary["after_saving"], record)
    return Result([target], summary, failures=failures)


def _destination(config: HotspotConfig) -> str:
    if len(config.labels) == 1 and re.fullmatch(r"[^*?]+\.csv", config.labels[0].name):
        return f"Move the saved file to {config.labels[0]}."
    return "Set the config's 'labels' to the saved file alone. It holds the earlier labels too."


def _find_model(config: HotspotConfig, given: Path | None) -> TrainedModel | None:
    """A model that is older than the labels still makes good suggestions."""
    folder = given or config.output / "model"
    return TrainedModel.find(config, folder) if given or folder.exists() else None
