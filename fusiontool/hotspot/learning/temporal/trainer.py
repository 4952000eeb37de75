"""Fit the temporal model on some of the labelled tracks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import HOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.alarms import alarm_rules, cautious
from fusiontool.hotspot.learning.card import ModelCard, usual_frame_rate
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.temporal.appearance import Backbone
from fusiontool.hotspot.learning.temporal.calibration import (
    Blend,
    LiveCalibration,
    fit_blend,
    recall_threshold,
)
from fusiontool.hotspot.learning.temporal.experts import NAMES, Experts, class_shares, fit_experts
from fusiontool.hotspot.learning.temporal.features import ages
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.learning.temporal.moments import (
    Moments,
    describe,
    latest_looks,
    replay,
    track_ages,
)
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream


class TemporalTrainer:
    """Keeps every track's features, which no label enters."""

    def __init__(
        self, examples: Examples, config: HotspotConfig, weights: Path, compute: Compute
    ) -> None:
        self._examples, self._config = examples, config
        self._backbone = Backbone.pretrained(weights, config.temporal.crop_size, compute)
        self._frame_rate = usual_frame_rate(examples.videos)
        parts, position = [], config.temporal.position
        with progress("Describing videos", len(examples.videos)) as advance:
            for video in examples.videos:
                parts.append(describe(video, self._backbone, self._frame_rate, position, True))
                advance(1)
        self._moments = Moments.join(parts)

    def fit(self, rows: np.ndarray) -> tuple[TemporalModel, dict[str, Any]]:
        """Fit on `rows`. The blend and the threshold come from folds within them.

        The experts' votes on tracks that they learnt from would be too sure.
        """
        config = self._config
        known, classes, fold_of = self._assign(rows)
        shown = np.isin(np.arange(len(classes)), rows) & (
            fold_of != np.array([*range(fold_of.max() + 1), np.inf])[:, None]
        )
        with thread_pool(config.jobs) as pool:
            rng = random_stream(config.seed, "train")
            experts = fit_experts(self._moments, classes, shown, pool, rng)
        table = self._moments.table
        ends = table[table["is_last"] & (fold_of[table["track"]] >= 0)]
        truth, votes = classes[ends["track"]], self._unseen_votes(experts, fold_of, ends)
        blend, threshold = fit_blend(votes, truth, np.ones(len(ends))), None
        if HOT in known:
            hot = known.tolist().index(HOT)
            chances = np.exp(blend.log_probabilities(votes))[:, hot]
            threshold = recall_threshold(chances, truth == hot, config.temporal.recall_weight)
        card = ModelCard.of(
            config,
            self._examples.videos_of(rows),
            known,
            threshold=threshold,
            frame_rate=self._frame_rate,
            **config.temporal.model_dump(include={"crop_size", "position"}),
        )
        notes = {
            "threshold": threshold,
            "expert_weights": dict(zip(NAMES, blend.weights.tolist(), strict=True)),
            "calibration_tracks": len(ends),
        }
        return TemporalModel(card, self._backbone, experts, blend), notes

    def probabilities(self, model: TemporalModel, rows: np.ndarray) -> np.ndarray:
        return model.classify(*self._moments.ends(rows))

    def deliver(self, model: TemporalModel, rows: np.ndarray) -> TemporalModel:
        """Add what live alarms need, by replaying the same folds frame by frame."""
        known, classes, fold_of = self._assign(rows)
        table = self._moments.table
        young = table[~table["is_last"] & (fold_of[table["track"]] >= 0)]
        weights = 1 / young.groupby("track")["track"].transform("size").to_numpy()
        votes = self._unseen_votes(model.experts, fold_of, young)
        blend, rules = fit_blend(votes, classes[young["track"]], weights), []
        if HOT in known:
            hot = known.tolist().index(HOT)
            scores = pd.concat(self._replay(model.experts, blend, fold_of, hot))
            scores["is_hot"] = classes[scores["track"]] == hot
            rules = alarm_rules(scores, self._frame_rate)
        unseen_look = np.log(class_shares(classes[rows])).tolist()
        harmless = int(((fold_of >= 0) & (self._examples.classes != HOT)).sum())
        return replace(model, live=LiveCalibration(blend, unseen_look, rules, harmless))

    def _assign(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The classes among `rows`, and each track's place among them and its fold, or else -1."""
        classes, fold_of = np.full((2, len(self._examples.tracks)), -1)
        known, classes[rows] = np.unique(self._examples.classes[rows], return_inverse=True)
        for number, fold in enumerate(self._examples.folds(rows, self._config.seed)):
            fold_of[rows[fold]] = number
        return known, classes, fold_of

    def _unseen_votes(
        self,
        experts: Experts,
        fold_of: np.ndarray,
        moments: pd.DataFrame,
        timing: np.ndarray | None = None,
    ) -> np.ndarray:
        """The votes on `moments` of the members that did not learn from their tracks."""
        timing = self._moments.timing[moments.index] if timing is None else timing
        votes, folds = (
            np.zeros((len(NAMES), len(moments), experts.classes)),
            fold_of[moments["track"]],
        )
        for fold in np.unique(folds).tolist():
            looks, look_of = np.unique(moments["look"][folds == fold], return_inverse=True)
            looked = experts.appearance_votes(self._moments.appearance[looks], fold)
            votes[:, folds == fold] = experts.votes(timing[folds == fold], looked[look_of], fold)
        return votes

    def _replay(
        self, experts: Experts, blend: Blend, fold_of: np.ndarray, hot: int
    ) -> Iterator[pd.DataFrame]:
        """Yield the `score` that each track in a fold would have had live, at each detection."""
        first = 0
        for video in self._examples.videos:
            table = track_ages(video)
            table["track"] += first
            first += len(video.numbers)
            table["look"] = latest_looks(table, self._moments.looks)
            wanted = ((table["hits"] > 1) & (fold_of[table["track"]] >= 0)).to_numpy()
            never, position = np.zeros(len(table)), self._config.temporal.position
            for rows, timing in replay(video, wanted, never, self._frame_rate, position):
                votes = self._unseen_votes(experts, fold_of, table.iloc[rows], timing)
                chances = np.exp(blend.log_probabilities(votes)[:, hot])
                scores = cautious(chances, ages(timing), self._frame_rate)
                yield table.iloc[rows][["track", "frame"]].assign(score=scores)
