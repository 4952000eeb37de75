"""Fit the cells of a sweep on one split. Each network and each cell's result is kept."""

import json
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import decide
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.grid import Cell
from fusiontool.hotspot.learning.scores import score
from fusiontool.hotspot.methods import COMMON_KEYS, METHODS, SPLIT_KEYS, model_keys
from fusiontool.hotspot.tasks.fits import make_trainer, require_means
from fusiontool.hotspot.tasks.tracks import TRACKS, TRACKS_KEYS, tracks_recipe
from fusiontool.hotspot.tasks.training import MODEL_REVISION, LabelledVideos
from fusiontool.runner import PRIVATE, Batch, Draft, Locally, Recipe, Summary, Task, ledger
from fusiontool.runtime.config import values_at
from fusiontool.runtime.errors import FusiontoolError, InputError, WriteError
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.progress import log

HOME = f"{PRIVATE}/sweep"
# Each network holds all tracks' features in memory, so a machine should not run too many.
CPUS_PER_NETWORK = 4


def tracks_folder(config: HotspotConfig, own: HotspotConfig) -> str:
    """Where the tracks of a cell's `own` config lie: apart, if it has another detector."""
    settings = values_at(own, TRACKS_KEYS)
    is_usual = settings == values_at(config, TRACKS_KEYS)
    return TRACKS if is_usual else f"{HOME}/tracks-{short_name(settings)}"


class CellFits:
    """Fits and scores cells. `split` has the groups for `training`, `validation` and `test`."""

    def __init__(self, config: HotspotConfig, videos: LabelledVideos) -> None:
        self._config, self._videos = config, videos
        self._examples: dict[tuple[str, bool], Examples] = {}
        self._contents: dict[str, str] = {}
        self.split = _three_ways(self.examples(config), config)

    def examples(self, config: HotspotConfig) -> Examples:
        key = (tracks_folder(self._config, config), config.train.hot_spot_against_rest)
        if key not in self._examples:
            self._examples[key] = self._videos.examples(config, key[0])
        return self._examples[key]

    def batch(self, cells: Sequence[Cell]) -> Batch:
        """A task for each cell, after one for each network that several may share."""
        tasks, tracks = dict[str, Task](), len(self.examples(self._config).tracks)
        for cell in cells:
            config, recipe = cell.config, self._cell_recipe(cell.config)
            seconds = tracks * METHODS[config.method].training_seconds_per_track
            group = (*recipe.upstream, recipe)[0].name
            for network in recipe.upstream:
                write, name = partial(_unless_refused, self._write_network, config), f"{cell} (CNN)"
                tasks.setdefault(group, Task(name, write, seconds, network, group))
                seconds = 0
            write = partial(_unless_refused, self._write_cell, config)
            tasks[recipe.name] = Task(str(cell), write, seconds, recipe, group)
        in_order = list(tasks.values())
        return Batch("Sweeping", in_order, Locally.IN_PROCESSES, least_cpus=CPUS_PER_NETWORK)

    def notes(self, cell: Cell) -> Summary:
        """The notes on the cell's fit, or why it `failed` with its settings."""
        return ledger.require(self._cell_recipe(cell.config)).summary

    def score(self, cell: Cell, part: str = "validation") -> Summary:
        examples, groups = self.examples(cell.config), self.split[part]
        labels = json.loads(self._cell_recipe(cell.config).path.read_bytes())
        predicted = examples.tracks[["video"]].assign(label=labels).iloc[examples.rows(groups)]
        return score(examples.outcomes(groups, predicted), self._config.seed)

    def _cell_recipe(self, config: HotspotConfig) -> Recipe:
        shared = METHODS[config.method].network_keys
        network = [self._recipe("network", config, (*COMMON_KEYS, *shared))] if shared else []
        return replace(self._recipe("cell", config, model_keys(config)), upstream=network)

    def _recipe(self, kind: str, config: HotspotConfig, keys: Collection[str]) -> Recipe:
        # One digest for all the tracks, since each of many cells would look them up again.
        if (folder := tracks_folder(self._config, config)) not in self._contents:
            recipes = (tracks_recipe(config, path, folder) for path in self._videos.paths.values())
            self._contents[folder] = short_name([ledger.require(r).content for r in recipes])
        values, keys = {"split": self.split, "tracks": self._contents[folder]}, (*keys, *SPLIT_KEYS)
        recipe = Recipe("hotspot sweep", MODEL_REVISION, config, [], keys, self._videos.files)
        name = f"{HOME}/{kind}-{short_name(recipe.settings())}"
        return replace(recipe, outputs=[name], values=values)

    def _trainer(self, config: HotspotConfig, draft: Draft) -> tuple[Any, np.ndarray, Path]:
        """A trainer, the tracks to train on, and the folder for its checkpoints."""
        examples, checkpoints = self.examples(config), config.output / HOME / draft.record.origin
        rows = examples.labelled_rows(without=self.split["validation"] + self.split["test"])
        return make_trainer(examples, config, checkpoints), rows, checkpoints

    def _write_network(self, config: HotspotConfig, draft: Draft) -> None:
        trainer, rows, checkpoints = self._trainer(config, draft)
        draft.path.write_bytes(save(trainer.network_outputs(rows)))
        shutil.rmtree(checkpoints, ignore_errors=True)

    def _write_cell(self, config: HotspotConfig, draft: Draft) -> Summary:
        (trainer, rows, _), examples = self._trainer(config, draft), self.examples(config)
        if networks := self._cell_recipe(config).upstream:
            if refusal := ledger.require(networks[0]).summary.get("failed"):
                raise FusiontoolError(refusal)
            probabilities, notes = trainer.fit_classifier(rows, load_file(networks[0].path))
            labels = decide(probabilities, None)
        else:
            model, notes = trainer.fit(rows)
            probabilities = trainer.probabilities(model, np.arange(len(examples.tracks)))
            labels = decide(probabilities, model.card.threshold)
        write_json(draft.path, labels.tolist())
        return notes


def _unless_refused(
    write: Callable[[HotspotConfig, Draft], Summary | None], config: HotspotConfig, draft: Draft
) -> Summary | None:
    """Keep why settings cannot work as their result. Only a crash is tried again."""
    # What this node lacks is no fault of the settings.
    require_means(config.model_copy(update={"executor": "local"}))
    try:
        return write(config, draft)
    except WriteError:
        raise
    except FusiontoolError as error:
        log.warning("A cell cannot run: %s", error)
        draft.path.touch()
        return {"failed": str(error)}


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
