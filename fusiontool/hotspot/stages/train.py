"""`hotspot train`: learn to classify tracks from labelled videos, and score on others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.labels import match_labels, read_labels
from fusiontool.hotspot.learning.published import PublishedModel
from fusiontool.hotspot.learning.scores import MISSED, score
from fusiontool.hotspot.learning.split import hold_out
from fusiontool.hotspot.learning.weights import locate_weights
from fusiontool.hotspot.reports import training_page
from fusiontool.hotspot.stages.extract import (
    ensure_tracks,
    find_videos,
    named_inputs,
    tracks_path,
    tracks_record,
)
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.outputs import atomic, prepare_outputs, write_json
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.seeds import random_stream

MODEL_RECORD = "provenance.json"


@dataclass(frozen=True)
class _Labelled:
    """A video's tracks, the `labels` of those that have one, and the label file's `objects`."""

    tracks: VideoTracks
    labels: pd.Series
    objects: pd.DataFrame

    @property
    def missed(self) -> pd.Series:
        return self.objects["label"][self.objects["tracks"] == 0]


def train(config: HotspotConfig, force: bool = False) -> Result:
    """Write `model/`, `metrics.json` and `report.html`. Extracts what is not yet extracted."""
    outputs = [config.output / name for name in ("model", "metrics.json", "report.html")]
    folder, metrics_path, report_path = outputs
    record_path = config.output / "train.provenance.json"
    prepare_outputs(outputs, named_inputs(config))
    videos, labels, record = training_inputs(config)
    if not force and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    weights = locate_weights(config.train.weights)
    compute = choose_compute(config.device, config.jobs)
    if failures := ensure_tracks(config, videos).failures:
        raise InputError(f"Training needs every labelled video. Unreadable: {listing(failures)}.")
    labelled = {name: _label(config, name, rows) for name, rows in labels.items()}
    classes = {name: set(video.labels) for name, video in labelled.items()}
    _require_two_classes(config, set().union(*classes.values()))
    held_out = hold_out(classes, config.train.holdout, random_stream(config.seed, "split"))
    training = [video for name, video in labelled.items() if name not in held_out]
    selection = [(video.tracks, video.labels.index) for video in training]
    truth = [label for video in training for label in video.labels]
    model, losses = PublishedModel.train(selection, truth, weights, config, compute)

    metrics = {
        "videos": {"training": [video.tracks.name for video in training], "held_out": held_out},
        **_detector_scores(labelled),
        "losses": losses,
    }
    summary = {"training_tracks": len(truth), "detector": metrics["detector"]}
    if held_out:
        events, metrics["held_out"] = _score(model, [labelled[name] for name in held_out])
        summary |= {"held_out_videos": held_out, "held_out": metrics["held_out"]["classes"]}
    else:
        reason = "no discharge can be held out without taking a class from training"
        metrics["not_scored"] = reason if config.train.holdout else "train.holdout is 0"
        events, summary["not_scored"] = None, metrics["not_scored"]
    page = training_page(metrics, [video.tracks for video in labelled.values()], events)
    with recorded(record_path, record.with_summary(summary)):
        with atomic(folder) as draft:
            draft.mkdir()
            with recorded(draft / MODEL_RECORD, record.with_summary(summary)):
                model.save(draft)
        write_json(metrics_path, metrics)
        page.write(report_path, record)
    return Result(outputs, summary)


def training_inputs(
    config: HotspotConfig,
) -> tuple[dict[str, Path], dict[str, pd.DataFrame], Provenance]:
    """The videos that have labels, their labels, and the record that a current model carries."""
    if config.labels is None:
        raise InputError("'labels' is missing: training needs a label file.")
    videos = find_videos(config.videos, "videos")
    labels = read_labels(config.labels, videos)
    videos = {name: videos[name] for name in labels}
    files = [path for path in (config.labels, config.train.weights) if path]
    upstream = {f"tracks/{name}.h5": tracks_record(config, path) for name, path in videos.items()}
    keys = ("method", "seed", "train", "detect", "track")
    return videos, labels, Provenance.of("hotspot train", config, keys, files, upstream)


def _label(config: HotspotConfig, name: str, rows: pd.DataFrame) -> _Labelled:
    tracks = VideoTracks.read(tracks_path(config, name))
    height, width = tracks.frame_shape
    outside = (rows["frame"] >= len(tracks.frames)) | (rows["x0"] >= width) | (rows["y0"] >= height)
    if outside.any():
        raise InputError(
            f"{config.labels}, data row {outside.idxmax() + 1}: the box lies outside {name}, which "
            f"has {len(tracks.frames)} frames of {width} x {height} pixels. Frames count from 0, "
            "and x is the column."
        )
    matches = match_labels(tracks.detections, rows)
    labels = matches.tracks["label"]
    if config.train.unlabelled == NO_HOT_SPOT:
        labels = labels.reindex(tracks.numbers, fill_value=NO_HOT_SPOT)
    return _Labelled(tracks, labels, matches.objects)


def _require_two_classes(config: HotspotConfig, classes: set[str]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"Training needs tracks of two classes, but those that overlap {config.labels} have: "
            f"{listing(classes)}. If everything unlabelled is harmless, set train.unlabelled to "
            "no_hot_spot."
        )


def _detector_scores(labelled: Mapping[str, _Labelled]) -> dict[str, Any]:
    objects = pd.concat(video.objects for video in labelled.values())
    tracks = {name: objects["tracks"][objects["label"] == name] for name in CLASSES}
    return {
        "detector": {
            name: {"labelled": len(n), "missed": int((n == 0).sum()), "tracks": int(n.sum())}
            for name, n in tracks.items()
        },
        "missed_objects": [
            {"video": name, "track": number, "label": label}
            for name, video in labelled.items()
            for number, label in video.missed.items()
        ],
    }


def _score(
    model: PublishedModel, held_out: Sequence[_Labelled]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    videos = [video.tracks for video in held_out]
    events = event_table(videos, model.probabilities([(video, video.numbers) for video in videos]))
    events["truth"] = [v.labels.get(number) for v in held_out for number in v.tracks.numbers]
    known, unknown = events[events["truth"].notna()], events[events["truth"].isna()]
    missed = [label for video in held_out for label in video.missed]
    return events, {
        **score([*known["truth"], *missed], [*known["label"], *[MISSED] * len(missed)]),
        "unlabelled_tracks": len(unknown),
        "unlabelled_called_hot_spot": int((unknown["label"] == HOT_SPOT).sum()),
    }
