"""Fit the temporal model on some of the labelled tracks."""

from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.card import ModelCard, usual_frame_rate
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.temporal.appearance import Backbone
from fusiontool.hotspot.learning.temporal.calibration import fit_blend, recall_threshold
from fusiontool.hotspot.learning.temporal.experts import NAMES, Experts, fit_experts
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.learning.temporal.moments import Moments, describe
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
        """The blend and the threshold come from folds within `rows`, as the experts' votes on the
        tracks that they learnt from would be too sure."""
        examples, config = self._examples, self._config
        known, classes = np.unique(examples.classes[rows]), np.zeros(len(examples.tracks), int)
        classes[rows] = np.searchsorted(known, examples.classes[rows])
        folds = [rows[fold] for fold in examples.folds(rows, config.seed)]
        shown = np.zeros((len(folds) + 1, len(classes)), bool)
        shown[:, rows] = True
        for member, fold in enumerate(folds):
            shown[member, fold] = False
        with thread_pool(config.jobs) as pool:
            rng = random_stream(config.seed, "train")
            experts = fit_experts(self._moments, classes, shown, pool, rng)
        unseen = np.concatenate([rows[:0], *folds])
        votes = self._unseen_votes(experts, folds, len(known))
        blend = fit_blend(votes, classes[unseen], np.ones(len(unseen)))
        threshold = None
        if (is_hot := known == CLASSES.index(HOT_SPOT)).any():
            chances = np.exp(blend.log_probabilities(votes))[:, is_hot.argmax()]
            beta = config.temporal.recall_weight
            threshold = recall_threshold(chances, is_hot[classes[unseen]], beta)
        particulars = config.temporal.model_dump(include={"crop_size", "position"})
        card = ModelCard.of(
            config, examples.videos_of(rows), known, threshold=threshold, **particulars
        ).model_copy(update={"frame_rate": self._frame_rate})
        notes = {
            "threshold": threshold,
            "expert_weights": dict(zip(NAMES, blend.weights.tolist(), strict=True)),
            "calibration_tracks": len(unseen),
        }
        return TemporalModel(card, self._backbone, experts, blend), notes

    def probabilities(self, model: TemporalModel, rows: np.ndarray) -> np.ndarray:
        return model.classify(*self._moments.ends(rows))

    def _unseen_votes(self, experts: Experts, folds: list[np.ndarray], classes: int) -> np.ndarray:
        votes = [np.zeros((len(NAMES), 0, classes))]
        for member, fold in enumerate(folds):
            timing, appearance = self._moments.ends(fold)
            votes.append(
                experts.votes(timing, experts.appearance_votes(appearance, member), member)
            )
        return np.concatenate(votes, axis=1)
