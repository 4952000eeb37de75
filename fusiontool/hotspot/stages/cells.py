"""Run the cells of a sweep on one split, keeping each network and each result on disk."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from fusiontool.hotspot.config import (
    NETWORK_KEYS,
    SHARED_KEYS,
    SPLIT_KEYS,
    HotspotConfig,
    model_keys,
)
from fusiontool.hotspot.events import decide
from fusiontool.hotspot.learning.device import choose_compute, require_device
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.grid import Cell
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.published.classifier import Embedding
from fusiontool.hotspot.learning.published.trainer import (
    PublishedTrainer,
    classifier_on,
    require_fit,
)
from fusiontool.hotspot.learning.scores import score
from fusiontool.hotspot.learning.temporal.trainer import TemporalTrainer
from fusiontool.hotspot.stages.labelled import LabelledVideos, UnreadableVideosError
from fusiontool.runtime.errors import FusiontoolError, InputError, WriteError
from fusiontool.runtime.outputs import atomic, write_json
from fusiontool.runtime.progress import log
from fusiontool.runtime.tasks import describe

PARTS = ("validation", "test")


class Failure(NamedTuple):
    """A crash is not the fault of the cell's settings."""

    reason: str
    is_crash: bool


class CellRunner:
    """`split` names the groups for `training`, for `validation` of cells and for the `test`."""

    def __init__(self, config: HotspotConfig, videos: LabelledVideos) -> None:
        self._config, self._videos = config, videos
        self._folder = config.output / "sweep"
        self._folder.mkdir(exist_ok=True)
        self._weights = locate_weights(config.train.weights)
        require_device(config)
        self._examples: dict[tuple[str, bool], Examples] = {}
        self._refusals: dict[Path, FusiontoolError] = {}
        self._to_retrain: set[Path] = set()
        self.examples = self._examples_for(config)
        self.split = _three_ways(self.examples, config)

    def groups(self, cells: Sequence[Cell]) -> list[list[Cell]]:
        """The cells that share a network, which one task must therefore run.

        Other detector settings are extracted here, once for all tasks.
        """
        groups = defaultdict(list)
        for cell in cells:
            with suppress(FusiontoolError):
                self._examples_for(cell.config)
            path_of = self._network_path if cell.config.method == "published" else self._cell_path
            groups[path_of(cell.config)].append(cell)
        return list(groups.values())

    def is_done(self, cells: Sequence[Cell]) -> bool:
        return all(self._cell_path(cell.config).exists() for cell in cells)

    def run(self, cells: Sequence[Cell], force: bool, cpus: int) -> dict[str, Failure]:
        """Keep the result of each cell that can run, and return why the others cannot."""
        failures = {}
        # What is redone stays on disk until it is replaced.
        self._to_retrain = {self._network_path(cells[0].config)} if force else set()
        for cell in (cell for cell in cells if force or not self.is_done([cell])):
            log.info("Cell %s", cell)
            try:
                self._fit(cell.config.model_copy(update={"jobs": cpus, "executor": "local"}))
            except WriteError:
                raise
            except Exception as error:  # One cell must not cost the others.
                may_pass = isinstance(error, UnreadableVideosError)
                is_crash = may_pass or not isinstance(error, FusiontoolError)
                failures[str(cell)] = Failure(describe(error), is_crash)
        return failures

    def validate(self, cell: Cell) -> dict[str, Any]:
        """The notes on the cell's fit, and its scores on the validation groups."""
        result = self._result(cell.config)
        return {**result["notes"], "validation": self._score(cell, result, "validation")}

    def test(self, cell: Cell) -> dict[str, Any]:
        return self._score(cell, self._result(cell.config), "test")

    def _score(self, cell: Cell, result: dict[str, Any], part: str) -> dict[str, Any]:
        examples, groups = self._examples_for(cell.config), self.split[part]
        videos = examples.tracks["video"].to_numpy()[examples.rows(groups)]
        predicted = pd.DataFrame({"video": videos, "label": result[part]})
        return score(examples.outcomes(groups, predicted), self._config.seed)

    def _result(self, config: HotspotConfig) -> dict[str, Any]:
        return json.loads(self._cell_path(config).read_bytes())

    def _fit(self, config: HotspotConfig) -> None:
        examples = self._examples_for(config)
        training = examples.labelled_rows(without=self.split["validation"] + self.split["test"])
        fit = self._temporal if config.method == "temporal" else self._published
        labels, notes = fit(config, examples, training)
        parts = {part: labels[examples.rows(self.split[part])].tolist() for part in PARTS}
        write_json(self._cell_path(config), {"notes": notes, **parts})

    def _temporal(
        self, config: HotspotConfig, examples: Examples, training: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        compute = choose_compute(config.device, config.jobs)
        trainer = TemporalTrainer(examples, config, self._weights, compute)
        model, notes = trainer.fit(training)
        chances = trainer.probabilities(model, np.arange(len(examples.tracks)))
        return decide(chances, model.card.threshold), notes

    def _published(
        self, config: HotspotConfig, examples: Examples, training: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        require_fit(examples, training, config)
        embedding = self._embedding(config, examples, training)
        classifier, notes = classifier_on(embedding.take(training), examples, training, config)
        return decide(classifier.probabilities(embedding), None), notes

    def _embedding(
        self, config: HotspotConfig, examples: Examples, training: np.ndarray
    ) -> Embedding:
        """The output for all tracks of the network that this cell shares with others."""
        path = self._network_path(config)
        if path in self._refusals:
            raise self._refusals[path]
        if path in self._to_retrain or not path.exists():
            (checkpoints := path.with_name(f".{path.stem}")).mkdir(exist_ok=True)
            compute = choose_compute(config.device, config.jobs)
            trainer = PublishedTrainer(examples, config, self._weights, compute, checkpoints)
            try:
                network, _ = trainer.tune(training)
            except FusiontoolError as error:
                raise self._refusals.setdefault(path, error.with_traceback(None)) from None
            embedded = trainer.embed(network, np.arange(len(examples.tracks)))
            with atomic(path) as draft:
                draft.write_bytes(save(embedded._asdict()))
            self._to_retrain.discard(path)
            shutil.rmtree(checkpoints, ignore_errors=True)
        return Embedding(**load_file(path))

    def _cell_path(self, config: HotspotConfig) -> Path:
        return self._path("cell", config, model_keys(config), ".json")

    def _network_path(self, config: HotspotConfig) -> Path:
        return self._path("network", config, (*SHARED_KEYS, *NETWORK_KEYS), ".safetensors")

    def _path(self, kind: str, config: HotspotConfig, keys: Iterable[str], suffix: str) -> Path:
        record = self._videos.record("hotspot sweep", config, [*keys, *SPLIT_KEYS])
        digest = replace(record, settings={**record.settings, "split": self.split}).digest
        return self._folder / f"{kind}-{digest[-20:]}{suffix}"

    def _examples_for(self, config: HotspotConfig) -> Examples:
        """Cells with another detector or number of crops have their own folder of tracks."""
        extraction = self._extraction(config)
        key = (extraction, config.train.hot_spot_against_rest)
        if key not in self._examples:
            if extraction != self._usual_extraction:
                config = config.model_copy(update={"output": self._folder / extraction})
            self._examples[key] = self._videos.examples(config)
        return self._examples[key]

    @cached_property
    def _usual_extraction(self) -> str:
        return self._extraction(self._config)

    def _extraction(self, config: HotspotConfig) -> str:
        return "tracks-" + self._videos.record("hotspot extract", config, ()).digest[-20:]


def _three_ways(examples: Examples, config: HotspotConfig) -> dict[str, list[str]]:
    test = next(examples.hold_outs(config.train.holdout, config.seed), [])
    validation = next(examples.hold_outs(config.sweep.validation, config.seed, without=test), [])
    if not (test and validation):
        unit = config.train.split_by
        raise InputError(
            f"A sweep needs one {unit} to compare cells on, another to score the winner on, and "
            f"every class in the rest. There are {len(examples.all_groups)}, and train.holdout is "
            f"{config.train.holdout}. Label more videos, or change train.split_by."
        )
    training = sorted(set(examples.all_groups) - {*test, *validation})
    return {"training": training, "validation": validation, "test": test}
