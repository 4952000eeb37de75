"""The fits that `hotspot train` makes: one for each round of scoring, and the delivered model."""

import json
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_labels
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.methods import Trainer, make_trainer
from fusiontool.runtime.errors import listing
from fusiontool.runtime.outputs import atomic, write_json
from fusiontool.runtime.parts import Parts
from fusiontool.runtime.progress import log
from fusiontool.runtime.tasks import Task

SECONDS_PER_TRACK = {"temporal": 0.03, "published": 1.0}


@dataclass(frozen=True)
class Round:
    """The `outcomes` on the groups `held_out`, of a model that saw nothing of them."""

    held_out: list[str]
    training_tracks: int
    notes: dict[str, Any]
    outcomes: pd.DataFrame


class Fits:
    """Fits that run in one process share a trainer, and so what it has worked out."""

    def __init__(
        self, config: HotspotConfig, examples: Examples, weights: Path, parts: Parts
    ) -> None:
        self._config, self._examples, self._weights, self._parts = config, examples, weights, parts
        self._trainer: Trainer | None = None
        settings = config.train
        most = settings.rounds or (1 if config.method == "published" else None)
        # Assumed labels are nothing to score against.
        share = 0 if examples.are_assumed else settings.holdout
        splits = list(islice(examples.hold_outs(share, config.seed), most)) if share else []
        self._rounds = len(splits)
        # What each fit leaves out. The last one is delivered.
        self._held_out = [*splits, []] if settings.refit or not splits else splits
        self.model_folder = parts["model"]

    def tasks(self) -> list[Task]:
        seconds = SECONDS_PER_TRACK[self._config.method] * len(self._examples.tracks)
        return [
            Task(f"Fit {index + 1}", partial(self._fit, index), self._file(index).exists, seconds)
            for index in range(len(self._held_out))
        ]

    def rounds(self) -> list[Round]:
        events, rounds = event_table(self._examples.videos), []
        for index, held_out in enumerate(self._held_out[: self._rounds]):
            fit = json.loads(self._file(index).read_bytes())
            chances = np.reshape(fit["chances"], (-1, len(CLASSES)))
            predicted = with_labels(
                events.iloc[self._examples.rows(held_out)], chances, fit["threshold"]
            )
            outcomes = self._examples.outcomes(held_out, predicted)
            rounds.append(Round(held_out, fit["training_tracks"], fit["notes"], outcomes))
        return rounds

    def notes_on_model(self) -> dict[str, Any]:
        fit = json.loads(self._file(len(self._held_out) - 1).read_bytes())
        return {"training_tracks": fit["training_tracks"], **fit["notes"]}

    def _file(self, index: int) -> Path:
        return self._parts[f"{index}.json"]

    def _fit(self, index: int, cpus: int) -> None:
        held_out, examples = self._held_out[index], self._examples
        if self._trainer is None:
            config = self._config.model_copy(update={"jobs": cpus})
            compute = choose_compute(config.device, cpus)
            self._trainer = make_trainer(
                examples, config, self._weights, compute, self._parts.folder
            )
        if held_out:
            log.info("Round %d of %d, without %s", index + 1, self._rounds, listing(held_out, 4))
        else:
            log.info("Fitting the model on all videos")
        training = examples.labelled_rows(without=held_out)
        model, notes = self._trainer.fit(training)
        fit = {"training_tracks": len(training), "notes": notes, "threshold": model.card.threshold}
        if held_out:
            fit["chances"] = self._trainer.probabilities(model, examples.rows(held_out)).tolist()
        if index == len(self._held_out) - 1:
            with atomic(self.model_folder) as draft:
                draft.mkdir()
                self._trainer.deliver(model, training).save(draft)
        write_json(self._file(index), fit)
