"""`hotspot classify`: give every track a label and probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.published import CLASSIFIER_FILE, PublishedModel
from fusiontool.hotspot.reports import events_page
from fusiontool.hotspot.stages.extract import ensure_tracks, find_videos, named_inputs, tracks_path
from fusiontool.hotspot.stages.train import MODEL_RECORD, training_inputs
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.provenance import (
    Provenance,
    current,
    read_provenance,
    recorded,
    require_current,
)
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables import frame_rows, write_table


def classify(config: HotspotConfig, force: bool = False, model: Path | None = None) -> Result:
    """Write `events.csv`, `boxes.csv` and `events.html`. Extracts what is not yet extracted.

    `model` is the folder of any trained model. By default it is this config's own.
    """
    outputs = [config.output / name for name in ("events.csv", "boxes.csv", "events.html")]
    events_path, boxes_path, page_path = outputs
    record_path = config.output / "classify.provenance.json"
    prepare_outputs(outputs, named_inputs(config))
    key = "classify.videos" if config.classify.videos else "videos"
    paths = find_videos(config.classify.videos or config.videos, key)
    folder = model or config.output / "model"
    trained = _model_record(config, folder, is_own=model is None)
    extracted = ensure_tracks(config, paths)
    upstream = {"model": trained, **{f"tracks/{n}.h5": r for n, r in extracted.records.items()}}
    record = Provenance.of("hotspot classify", config, (), [folder / CLASSIFIER_FILE], upstream)
    if not force and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, True, extracted.failures)

    classifier = PublishedModel.load(folder, choose_compute(config.device, config.jobs))
    videos = [VideoTracks.read(tracks_path(config, name)) for name in extracted.records]
    events = event_table(videos, classifier.probabilities([(v, v.numbers) for v in videos]))
    counts = events.value_counts(["video", "label"])
    summary = {
        "videos": {v.name: {c: int(counts.get((v.name, c), 0)) for c in CLASSES} for v in videos}
    }
    page = events_page(videos, events)
    with recorded(record_path, record.with_summary(summary)):
        write_table(events_path, list(events), frame_rows(events))
        write_table(boxes_path, [*BOX_COLUMNS, "label"], _boxes(videos, events))
        page.write(page_path, record)
    return Result(outputs, summary, failures=extracted.failures)


def _model_record(config: HotspotConfig, folder: Path, is_own: bool) -> Provenance:
    """A config that names labels must match its own model. Any other model is taken as it is."""
    if is_own and config.labels is not None:
        return require_current(training_inputs(config)[2], folder / MODEL_RECORD)
    record = read_provenance(folder / MODEL_RECORD)
    if record is None or record.command != "hotspot train":
        raise InputError(
            f"{folder} holds no model. Run `fusiontool hotspot train`, or give --model."
        )
    return record


def _boxes(videos: Sequence[VideoTracks], events: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for video in videos:
        labels = events[events["video"] == video.name].set_index("track")["label"]
        boxes = video.detections.sort_values(["frame", "track"]).assign(video=video.name)
        yield from frame_rows(boxes[BOX_COLUMNS].assign(label=boxes["track"].map(labels)))
