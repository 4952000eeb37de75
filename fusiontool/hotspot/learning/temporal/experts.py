"""Three classifiers: trees and networks on a track's history, and networks on its appearance."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save

from fusiontool.hotspot.learning.device import torch_on_one_thread
from fusiontool.hotspot.learning.temporal.committee import Committee, Training, fit_committee
from fusiontool.hotspot.learning.temporal.moments import Moments
from fusiontool.hotspot.learning.trees import TREES_FILE, Trees

NAMES = ("history_trees", "history_network", "appearance_network")
COMMITTEES_FILE = "committees.safetensors"
# Trees can be sure of a track unlike any they saw. This keeps them from outvoting the others.
LEAST_PROBABILITY = 0.002
BOOSTING_ROUNDS = 100
BOOSTING = {
    "eta": 0.15,
    "max_depth": 4,
    "subsample": 0.7,
    "colsample_bynode": 0.2,
    "min_child_weight": 0.1,
    "max_bin": 64,
}
HISTORY = Training(steps=1000, batch=256, learning_rate=0.05, dropout=0.2, least_spread=0)
APPEARANCE = Training(steps=600, batch=64, learning_rate=0.03, dropout=0.5, least_spread=0.5)


class Experts(NamedTuple):
    """The three classifiers, each with a member per fold and a last one that has seen everything.

    Member k has not seen fold k. Of the trees, only the last member is stored.
    """

    trees: Sequence[Trees]
    history: Committee
    appearance: Committee

    @property
    def classes(self) -> int:
        return self.history.outer.shape[2]

    def votes(self, timing: np.ndarray, looks: np.ndarray, fold: int | None = None) -> np.ndarray:
        """Log-probabilities (expert, row, class), given the `appearance_votes` of each row."""
        # The experts read as many leading features as they were trained on.
        timing = np.ascontiguousarray(timing[:, : self.history.centre.shape[2]])
        trees = self.trees[-1 if fold is None else fold].probabilities(timing)
        history = self.history.votes(timing, fold)
        return np.array([np.log(trees + LEAST_PROBABILITY), history, looks])

    def appearance_votes(self, appearance: np.ndarray, fold: int | None = None) -> np.ndarray:
        return self.appearance.votes(appearance, fold)

    def save(self, folder: Path) -> None:
        self.trees[-1].save(folder / TREES_FILE)
        tensors = {
            f"{name}.{part}": tensor
            for name in ("history", "appearance")
            for part, tensor in getattr(self, name)._asdict().items()
        }
        (folder / COMMITTEES_FILE).write_bytes(save(tensors))

    @classmethod
    def load(cls, folder: Path) -> Experts:
        tensors: dict[str, torch.Tensor] = load_file(folder / COMMITTEES_FILE)
        history, appearance = (
            Committee(*(tensors[f"{name}.{part}"] for part in Committee._fields))
            for name in ("history", "appearance")
        )
        return cls([Trees.load(folder / TREES_FILE)], history, appearance)


def class_shares(totals: np.ndarray) -> np.ndarray:
    """The weight of each class in training: halfway to equal. The blend takes that bias out."""
    roots = np.sqrt(totals)
    return roots / roots.sum()


def fit_experts(
    moments: Moments,
    classes: np.ndarray,
    shown: np.ndarray,
    emphasis: np.ndarray,
    pool: Executor,
    rng: np.random.Generator,
) -> Experts:
    """Fit the three experts. `shown` (member, track) says how much a member learns from a track.

    A track's length does not count: half its weight is on the whole, and half on its prefixes.
    The history's experts multiply each moment's weight by its `emphasis`. `classes` have no gaps.
    """
    is_learnt = shown[-1] > 0
    totals = np.bincount(classes[is_learnt], shown[-1][is_learnt])
    by_track = shown * (totals.sum() * class_shares(totals) / totals)[classes]

    def rows_of(tracks: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = np.flatnonzero(shown[-1][tracks])
        shares = shares / np.bincount(tracks, shares)[tracks]
        return rows, classes[tracks[rows]], by_track[:, tracks[rows]] * shares[rows]

    tracks = moments.table["track"].to_numpy()
    shares = 1 / np.bincount(tracks)[tracks] + moments.table["is_last"].to_numpy()
    rows, truth, weights = rows_of(tracks, shares)
    weights *= emphasis[rows]
    timing, settings = moments.timing[rows], {**BOOSTING, "seed": int(rng.integers(2**31))}

    def boost(own: np.ndarray) -> Trees:
        seen = own > 0
        return Trees.fit(timing[seen], truth[seen], own[seen], [settings], BOOSTING_ROUNDS)[0]

    looks_tracks, looks_shares = (moments.looks[name].to_numpy() for name in ("track", "weight"))
    looks, looks_truth, looks_weights = rows_of(looks_tracks, looks_shares)
    first, second = (np.random.default_rng(seed) for seed in rng.integers(2**63, size=2))
    with torch_on_one_thread():
        appearance = pool.submit(
            fit_committee, moments.appearance[looks], looks_truth, looks_weights, APPEARANCE, first
        )
        history = pool.submit(fit_committee, timing, truth, weights, HISTORY, second)
        return Experts(list(pool.map(boost, weights)), history.result(), appearance.result())
