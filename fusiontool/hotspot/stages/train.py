"""`hotspot train`: learn to classify tracks from labelled videos, and score on others."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES
from fusiontool.hotspot.config import (
    CLASSIFIER_KEYS,
    NETWORK_KEYS,
    SPLIT_KEYS,
    HotspotConfig,
    is_read,
    model_keys,
)
from fusiontool.hotspot.events import event_table, with_labels
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.methods import Model, Trainer, make_trainer
from fusiontool.hotspot.learning.scores import headline, score
from fusiontool.hotspot.learning.weights import locate_weights
from fusiontool.hotspot.reports.training import training_page
from fusiontool.hotspot.stages.extract import named_inputs
from fusiontool.hotspot.stages.labelled import LabelledVideos
from fusiontool.runtime.errors import listing
from fusiontool.runtime.outputs import atomic, prepare_outputs, write_json
from fusiontool.runtime.progress import log
from fusiontool.runtime.provenance import Provenance, current, customised_keys, recorded
from fusiontool.runtime.result import Result

MODEL_RECORD = "provenance.json"
METHOD_KEYS = (*NETWORK_KEYS, *CLASSIFIER_KEYS, "temporal.")


@dataclass(frozen=True)
class _Round:
    """The `outcomes` on the groups `held_out`, of a model that saw nothing of them."""

    held_out: list[str]
    training_tracks: int
    notes: dict[str, Any]
    outcomes: pd.DataFrame


def train(config: HotspotConfig, force: bool = False) -> Result:
    """Write `model/`, `metrics.json` and `report.html`. Extracts what is not yet extracted."""
    outputs = [config.output / name for name in ("model", "metrics.json", "report.html")]
    folder, metrics_path, report_path = outputs
    record_path = config.output / "train.provenance.json"
    prepare_outputs(outputs, named_inputs(config))
    _warn_of_unread_keys(config)
    videos = LabelledVideos.of(config)
    record = training_record(config, videos)
    if not force and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    weights = locate_weights(config.train.weights)
    compute = choose_compute(config.device, config.jobs)
    examples = videos.examples(config)
    trainer = make_trainer(examples, config, weights, compute)
    model, final, rounds = _score_and_fit(trainer, examples, config)
    outcomes = pd.concat([r.outcomes for r in rounds], ignore_index=True) if rounds else None
    metrics = _metrics(config, examples, final, rounds, outcomes)
    metrics["caveats"] = videos.caveats(config, examples)
    summary = {key: metrics[key] for key in ("method", "training_tracks", "detector")}
    if outcomes is not None:
        summary |= headline(metrics["held_out"], "held_out")
    summary |= {"not_scored": metrics["not_scored"]}
    page = training_page(metrics, examples, outcomes)
    with recorded(record_path, record.with_summary(summary)):
        with atomic(folder) as draft:
            draft.mkdir()
            with recorded(draft / MODEL_RECORD, record.with_summary(summary)):
                model.save(draft)
        write_json(metrics_path, metrics)
        page.write(report_path, record)
    return Result(outputs, summary)


def training_record(config: HotspotConfig, videos: LabelledVideos) -> Provenance:
    """The record that a current model carries."""
    keys = (*model_keys(config), *SPLIT_KEYS, "train.rounds", "train.refit")
    return videos.record("hotspot train", config, keys)


def _warn_of_unread_keys(config: HotspotConfig) -> None:
    own = [key for key in customised_keys(config) if key.startswith(METHOD_KEYS)]
    if unread := [key for key in own if not is_read(config, key)]:
        log.warning("This model ('method' is %s) does not read %s.", config.method, listing(unread))


def _score_and_fit(
    trainer: Trainer, examples: Examples, config: HotspotConfig
) -> tuple[Model, dict[str, Any], list[_Round]]:
    """Return the model to deliver, the notes on its fit, and the rounds of scoring."""
    settings, events, rounds = config.train, event_table(examples.videos), []
    most = settings.rounds or (1 if config.method == "published" else None)
    splits = list(islice(examples.hold_outs(settings.holdout, config.seed), most))
    for number, held_out in enumerate(splits, start=1):
        log.info("Round %d of %d, without %s", number, len(splits), listing(held_out, 4))
        training, rows = examples.labelled_rows(without=held_out), examples.rows(held_out)
        model, notes = trainer.fit(training)
        chances = trainer.probabilities(model, rows)
        predicted = with_labels(events.iloc[rows], chances, model.card.threshold)
        rounds.append(
            _Round(held_out, len(training), notes, examples.outcomes(held_out, predicted))
        )
    if settings.refit or not rounds:
        log.info("Fitting the model on all labelled tracks")
        training = examples.labelled_rows()
        model, notes = trainer.fit(training)
    return trainer.deliver(model, training), {"training_tracks": len(training), **notes}, rounds


def _metrics(
    config: HotspotConfig,
    examples: Examples,
    final: dict[str, Any],
    rounds: list[_Round],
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
            reasons[name] = "no track has this label, so the model never predicts it"
        elif not config.train.holdout:
            reasons[name] = "train.holdout is 0"
        elif outcomes is None:
            reasons[name] = f"no {unit} can be held out without taking a class from training"
        else:
            reasons[name] = f"no {unit} that was held out has this label"
    return reasons
