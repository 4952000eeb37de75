"""The fits that `hotspot train` makes: one for each round of scoring, and the delivered model."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_labels
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.protocols import Trainer
from fusiontool.hotspot.methods import METHODS, imported
from fusiontool.runner import Batch, Draft, Locally, Task
from fusiontool.runtime.errors import listing
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.parallel import library_threads
from fusiontool.runtime.progress import log


def require_means(config: HotspotConfig) -> None:
    """Refuse to train without the weights, or without the GPU unless other nodes do the work."""
    locate_weights(config.train.weights)
    if config.executor == "local":
        choose_compute(config.device, config.jobs)


def make_trainer(examples: Examples, config: HotspotConfig, checkpoints: Path) -> Trainer:
    """Return the method's trainer. `checkpoints` is a folder for these settings alone."""
    config = config.model_copy(update={"jobs": (cpus := library_threads())})
    weights, compute = locate_weights(config.train.weights), choose_compute(config.device, cpus)
    return imported(METHODS[config.method].trainer)(examples, config, weights, compute, checkpoints)


class Round(NamedTuple):
    """A round of scoring: `notes` on its fit, and its `outcomes` on the groups that it held out."""

    notes: dict[str, Any]
    outcomes: pd.DataFrame


class Fits:
    """The fits of one training. Those in one process share a trainer, and so its features."""

    def __init__(self, config: HotspotConfig, examples: Examples, checkpoints: Path) -> None:
        self._config, self._examples, self._checkpoints = config, examples, checkpoints
        self._trainer: Trainer | None = None
        settings = config.train
        most = settings.rounds or METHODS[config.method].rounds
        # Assumed labels are nothing to score against.
        share = 0 if examples.are_assumed else settings.holdout
        splits = list(islice(examples.hold_outs(share, config.seed), most)) if share else []
        self._rounds = len(splits)
        # What each fit leaves out. The last one is delivered.
        self._held_out = [*splits, []] if settings.refit or not splits else splits

    def batch(self) -> Batch:
        """A task for each fit. It writes a folder with `fit.json`, and the last the `model`."""
        indices, tracks = range(len(self._held_out)), len(self._examples.tracks)
        seconds = tracks * METHODS[self._config.method].training_seconds_per_track
        tasks = [Task(f"Fit {index + 1}", partial(self._fit, index), seconds) for index in indices]
        return Batch("Training", tasks, Locally.IN_TURN)

    def read(self, parts: Sequence[Path]) -> tuple[dict[str, Any], list[Round]]:
        """Return the notes on the delivered model, and the rounds of scoring."""
        fits = [json.loads((part / "fit.json").read_bytes()) for part in parts]
        events, rounds = event_table(self._examples.videos), []
        for fit, held_out in zip(fits, self._held_out[: self._rounds], strict=False):
            probabilities = np.reshape(fit["probabilities"], (-1, len(CLASSES)))
            own = events.iloc[self._examples.rows(held_out)]
            predicted = with_labels(own, probabilities, fit["threshold"])
            outcomes = self._examples.outcomes(held_out, predicted)
            rounds.append(Round({"held_out": held_out, **fit["notes"]}, outcomes))
        return fits[-1]["notes"], rounds

    def _fit(self, index: int, draft: Draft) -> None:
        held_out, examples = self._held_out[index], self._examples
        trainer = self._trainer or make_trainer(examples, self._config, self._checkpoints)
        self._trainer = trainer
        if held_out:
            log.info("Round %d of %d, without %s", index + 1, self._rounds, listing(held_out, 4))
        else:
            log.info("Fitting the model on all videos")
        training = examples.labelled_rows(without=held_out)
        model, notes = trainer.fit(training)
        notes = {"training_tracks": len(training), **notes}
        fit = {"notes": notes, "threshold": model.card.threshold}
        if held_out:
            fit["probabilities"] = trainer.probabilities(model, examples.rows(held_out)).tolist()
        (draft.path / "model").mkdir(parents=True)
        if index == len(self._held_out) - 1:
            trainer.deliver(model, training).save(draft.path / "model")
        write_json(draft.path / "fit.json", fit)
