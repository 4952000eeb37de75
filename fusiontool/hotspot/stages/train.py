"""`hotspot train`: learn to classify tracks from labels and implants, and score on labels."""

import shutil
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES
from fusiontool.hotspot.config import (
    CLASSIFIER_KEYS,
    NETWORK_KEYS,
    HotspotConfig,
    is_read,
)
from fusiontool.hotspot.events import PROBABILITY_COLUMNS, event_table
from fusiontool.hotspot.learning.card import MODEL_RECORD
from fusiontool.hotspot.learning.device import require_device
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.scores import headline, score
from fusiontool.hotspot.reports.training import WITHOUT_LABELS, training_page, unlabelled_page
from fusiontool.hotspot.stages.extract import named_inputs
from fusiontool.hotspot.stages.fits import Fits, Round
from fusiontool.hotspot.stages.labelled import LabelledVideos
from fusiontool.report.page import Page
from fusiontool.runtime.errors import listing
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import atomic, prepare_outputs, write_json
from fusiontool.runtime.parts import Parts
from fusiontool.runtime.progress import log
from fusiontool.runtime.provenance import current, customised_keys, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tasks import Locally

METHOD_KEYS = (*NETWORK_KEYS, *CLASSIFIER_KEYS, "temporal.")
MOST_SUSPECTS_PRINTED = 20


@stage
def train(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `model/`, `metrics.json` and `report.html`. Extracts what is not yet extracted."""
    outputs = [config.output / name for name in ("model", "metrics.json", "report.html")]
    folder, metrics_path, report_path = outputs
    record_path = config.output / "train.provenance.json"
    prepare_outputs(outputs, named_inputs(config))
    _warn_of_unread_keys(config)
    videos = LabelledVideos.of(config)
    record = videos.training_record(config)
    parts = Parts(config, record, force, shard)
    if not parts.are_due and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    weights = locate_weights(config.train.weights)
    require_device(config)
    if not videos.labels:
        log.info(WITHOUT_LABELS)
    examples = videos.examples(config)
    fits = Fits(config, examples, weights, parts)
    batch = parts.make("Training", fits.tasks(), Locally.IN_TURN)
    if shard:
        return batch.shard_result(shard)

    describe = _with_labels if videos.labels else _without_labels
    metrics, summary, page = describe(config, videos, examples, fits)
    with recorded(record_path, record.with_summary(summary)):
        with atomic(folder) as draft:
            shutil.copytree(fits.model_folder, draft)
            (draft / MODEL_RECORD).write_text(record.with_summary(summary).to_json())
        write_json(metrics_path, metrics)
        page.write(report_path, record)
    parts.remove()
    return Result(outputs, summary)


_Findings = tuple[dict[str, Any], dict[str, Any], Page]


def _with_labels(
    config: HotspotConfig, videos: LabelledVideos, examples: Examples, fits: Fits
) -> _Findings:
    """The metrics, their summary and the page. No implant enters a score."""
    final, rounds = fits.notes_on_model(), fits.rounds()
    outcomes = pd.concat([r.outcomes for r in rounds], ignore_index=True) if rounds else None
    metrics = _metrics(config, examples, final, rounds, outcomes)
    metrics["caveats"] = videos.caveats(config, examples)
    summary = {key: metrics[key] for key in ("method", "training_tracks", "detector")}
    if outcomes is not None:
        summary |= headline(metrics["held_out"], "held_out")
    summary |= {"not_scored": metrics["not_scored"]}
    return metrics, summary, training_page(metrics, examples, outcomes)


def _without_labels(
    config: HotspotConfig, videos: LabelledVideos, examples: Examples, fits: Fits
) -> _Findings:
    model = fits.notes_on_model()
    suspects = pd.DataFrame(model.pop("suspects"), columns=["video", "track", *PROBABILITY_COLUMNS])
    suspects = event_table(examples.videos).merge(suspects.astype({"video": str, "track": int}))
    listed = [
        f"{s.video}, track {s.track}, from frame {s.first_frame} in {[s.x0, s.y0, s.x1, s.y1]}."
        for s in suspects.itertuples()
    ]
    if listed:
        log.warning("%d tracks look like hot spots, and were not learnt as harmless.", len(listed))
    summary = {
        "method": config.method,
        "assumed": [WITHOUT_LABELS],
        "harmless_tracks": model.pop("training_tracks") - len(suspects),
        "implanted_tracks": model["implanted_tracks"],
    }
    rows = suspects.astype(object).where(suspects.notna(), None).to_dict("records")
    metrics = {**summary, "videos": list(videos.paths), "model": model, "to_review": rows}
    summary["to_review"] = listed[:MOST_SUSPECTS_PRINTED] or "nothing"
    return metrics, summary, unlabelled_page(metrics, examples.videos, suspects)


def _warn_of_unread_keys(config: HotspotConfig) -> None:
    own = [key for key in customised_keys(config) if key.startswith(METHOD_KEYS)]
    if unread := [key for key in own if not is_read(config, key)]:
        log.warning("This model ('method' is %s) does not read %s.", config.method, listing(unread))


def _metrics(
    config: HotspotConfig,
    examples: Examples,
    final: dict[str, Any],
    rounds: list[Round],
    outcomes: pd.DataFrame | None,
) -> dict[str, Any]:
    metrics = {
        "method": config.method,
        "training_tracks": final["training_tracks"],
        "model": final,
        "split_by": config.train.split_by,
        "videos": {
            video: sorted(set(groups))
            for video, groups in examples.objects.groupby("video")["group"]
        },
        "rounds": [
            {"held_out": r.held_out, "training_tracks": r.training_tracks, **r.notes}
            for r in rounds
        ],
        **examples.census(),
        "not_scored": _not_scored(config, examples, outcomes),
    }
    return metrics if outcomes is None else {**metrics, "held_out": score(outcomes, config.seed)}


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
