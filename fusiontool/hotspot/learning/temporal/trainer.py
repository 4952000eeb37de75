"""Fit the temporal model on some of the labelled tracks, and on events implanted beside them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import PROBABILITY_COLUMNS, event_table
from fusiontool.hotspot.learning.alarms import alarm_rules, cautious
from fusiontool.hotspot.learning.card import ModelCard, usual_frame_rate
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.familiarity import heating_limits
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
from fusiontool.hotspot.tracking.heating import STRONG_HEATING
from fusiontool.hotspot.video.scale import USUAL_FRAME_RATE
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream

# Beside labelled tracks of its class, an implant's looks and first frames count little, as labels
# show real events better. Its light curve counts more once it has lasted `COURSE_SECONDS`.
IMPLANT_WEIGHT, COURSE_WEIGHT, COURSE_SECONDS = 0.05, 0.5, 0.2
# A view may have one glow among hundreds of implants. Without labels, the filmed tracks together
# count this share of the implants, or the glow would pass for a spot that was hot from the start.
HARMLESS_SHARE, MOST_WEIGHT = 0.3, 30.0
# From this probability of a hot spot, a track is not learnt as harmless: that would hide others.
SUSPECT_PROBABILITY = 0.2


class _TrainingSet(NamedTuple):
    """What one fit learns from. All but `known` have an entry per track, filmed or implanted.

    `classes` are places among the `known` ones, and `folds` the tracks' folds, or else -1.
    `calibrates` flags the tracks on which the blend and the thresholds are set.
    """

    known: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    calibrates: np.ndarray

    @property
    def hot(self) -> int | None:
        return self.known.tolist().index(HOT) if HOT in self.known else None


class TemporalTrainer:
    """Fits models on features that it computes once, without labels. Filmed tracks come first."""

    def __init__(
        self, examples: Examples, config: HotspotConfig, weights: Path, compute: Compute, _: Path
    ) -> None:
        self._filmed, self._config = examples, config
        self._backbone = Backbone.pretrained(weights, config.temporal.crop_size, compute)
        self._frame_rate = usual_frame_rate(examples.videos)
        assert examples.implant
        with TemporaryDirectory(prefix="fusiontool-") as folder:
            self._implanted = implanted = examples.implant(Path(folder))
            tracks = pd.concat([examples.tracks, implanted.tracks], ignore_index=True)
            self._all = Examples([*examples.videos, *implanted.videos], tracks, examples.objects)
            parts, position = [], config.temporal.position
            others = implanted.tracks[implanted.tracks["truth"].isna()]
            with progress("Describing videos", len(self._all.videos)) as advance:
                for video in self._all.videos:
                    unused = set(others["track"][others["video"] == video.name])
                    part = describe(video, self._backbone, self._frame_rate, position, True, unused)
                    parts.append(part)
                    advance(1)
        self._moments, self._events = Moments.join(parts), event_table(examples.videos)
        self._suspects = np.zeros(0, int)

    def fit(self, rows: np.ndarray) -> tuple[TemporalModel, dict[str, Any]]:
        """Fit on `rows`, and on the implants in their videos.

        Without labels, a track that heats strongly is learnt as harmless only if a model of the
        implants and the other tracks takes it for that. The rest are `suspects`.
        """
        if not self._filmed.are_assumed:
            return self._fit(rows)
        doubtful = rows[self._events["heating"].to_numpy()[rows] >= STRONG_HEATING]
        model, notes = self._fit(np.setdiff1d(rows, doubtful))
        probabilities = self.probabilities(model, doubtful)
        self._suspects = doubtful[is_suspect := probabilities[:, HOT] >= SUSPECT_PROBABILITY]
        if len(self._suspects) < len(doubtful):
            model, notes = self._fit(np.setdiff1d(rows, self._suspects))
        suspects = self._events.iloc[self._suspects][["video", "track"]].copy()
        suspects[PROBABILITY_COLUMNS] = probabilities[is_suspect]
        return model, {**notes, "suspects": suspects.to_dict("records")}

    def probabilities(self, model: TemporalModel, rows: np.ndarray) -> np.ndarray:
        return model.classify(*self._moments.ends(rows))

    def deliver(self, model: TemporalModel, rows: np.ndarray) -> TemporalModel:
        """Add what live alarms need, by replaying the same folds frame by frame.

        False alarms count on filmed tracks alone: an implanted reflection in steady light cannot
        be told from a hot spot, and would make every alarm wait.
        """
        data, table = self._training_set(np.setdiff1d(rows, self._suspects)), self._moments.table
        young = table[~table["is_last"] & data.calibrates[table["track"]]]
        weights = 1 / young.groupby("track")["track"].transform("size").to_numpy()
        votes = self._held_out_votes(model.experts, data.folds, young)
        blend, rules = fit_blend(votes, data.classes[young["track"]], weights), []
        is_hot = self._all.classes == HOT
        is_replayed = data.calibrates & (is_hot | (np.arange(len(is_hot)) < len(self._events)))
        if data.hot is not None:
            folds = np.where(is_replayed, data.folds, -1)
            nothing = pd.DataFrame({"track": [], "frame": []}, dtype=int).assign(score=0.0)
            scores = pd.concat([nothing, *self._replay(model.experts, blend, folds, data.hot)])
            scores["is_hot"] = is_hot[scores["track"]]
            rules = alarm_rules(scores, self._frame_rate, not self._filmed.are_assumed)
        is_learnt = data.weights > 0
        shares = class_shares(np.bincount(data.classes[is_learnt], data.weights[is_learnt]))
        harmless = int((is_replayed & ~is_hot).sum())
        return replace(model, live=LiveCalibration(blend, np.log(shares).tolist(), rules, harmless))

    def _fit(self, rows: np.ndarray) -> tuple[TemporalModel, dict[str, Any]]:
        """Fit the experts on `rows`, then the blend and the threshold on folds within them.

        The experts' votes on tracks that they learnt from would be too sure.
        """
        config, data, table = self._config, self._training_set(rows), self._moments.table
        members = np.array([*range(data.folds.max() + 1), np.inf])[:, None]
        shown, rng = data.weights * (data.folds != members), random_stream(config.seed, "train")
        seconds = ages(self._moments.timing) / (self._frame_rate or USUAL_FRAME_RATE)
        has_course = (data.weights[table["track"]] < 1) & (seconds >= COURSE_SECONDS)
        emphasis = np.where(has_course, COURSE_WEIGHT / IMPLANT_WEIGHT, 1)
        with thread_pool(config.jobs) as pool:
            experts = fit_experts(self._moments, data.classes, shown, emphasis, pool, rng)
        ends = table[table["is_last"] & data.calibrates[table["track"]]]
        truth, votes = data.classes[ends["track"]], self._held_out_votes(experts, data.folds, ends)
        blend, threshold = fit_blend(votes, truth, np.ones(len(ends))), None
        # Without labels, heating catches what the likeliest class would miss.
        if (hot := data.hot) is not None and not self._filmed.are_assumed:
            probabilities = np.exp(blend.log_probabilities(votes))[:, hot]
            threshold = recall_threshold(probabilities, truth == hot, config.temporal.recall_weight)
        filmed, harmless = self._filmed, rows[self._filmed.classes[rows] != HOT]
        limits = heating_limits(self._events.iloc[harmless])
        card = ModelCard.of(
            config,
            filmed.videos if filmed.are_assumed else filmed.videos_of(rows),
            data.known,
            threshold=threshold,
            frame_rate=self._frame_rate,
            without_labels=filmed.are_assumed,
            **limits,
            **config.temporal.model_dump(include={"crop_size", "position"}),
        )
        notes = {
            "threshold": threshold,
            **limits,
            "expert_weights": dict(zip(NAMES, blend.weights.tolist(), strict=True)),
            "calibration_tracks": len(ends),
            "implanted_tracks": int((data.weights[len(self._events) :] > 0).sum()),
        }
        return TemporalModel(card, self._backbone, experts, blend), notes

    def _training_set(self, rows: np.ndarray) -> _TrainingSet:
        """Add the implants to `rows`, and give every track its weight and fold."""
        # Implants of a class that no labelled track has count in full, also in calibration.
        everything, filmed, config = self._all, self._filmed, self._config
        implants = len(filmed.tracks) + self._implanted.labelled_rows()
        if not filmed.are_assumed and config.train.split_by != "track":
            implants = implants[np.isin(everything.groups[implants], filmed.groups[rows])]
        labelled = [] if filmed.are_assumed else filmed.classes[rows]
        is_needed = ~np.isin(everything.classes[implants], labelled)
        learnt, weights = np.concatenate([rows, implants]), np.zeros(len(everything.tracks))
        weights[rows], weights[implants] = 1, np.where(is_needed, 1, IMPLANT_WEIGHT)
        if filmed.are_assumed and len(rows):
            weights[rows] = np.clip(HARMLESS_SHARE * len(implants) / len(rows), 1, MOST_WEIGHT)
        classes, folds = np.full((2, len(weights)), -1)
        known, classes[learnt] = np.unique(everything.classes[learnt], return_inverse=True)
        if len(known) < 2:
            raise InputError(
                f"Training needs tracks of two classes, but has only {[CLASSES[k] for k in known]}:"
                " the videos are too short or blank to implant events in."
            )
        for number, fold in enumerate(everything.folds(learnt, config.seed)):
            folds[learnt[fold]] = number
        return _TrainingSet(known, classes, weights, folds, (folds >= 0) & (weights >= 1))

    def _held_out_votes(
        self,
        experts: Experts,
        fold_of: np.ndarray,
        moments: pd.DataFrame,
        timing: np.ndarray | None = None,
    ) -> np.ndarray:
        """The votes on `moments` of the members that did not learn from their tracks."""
        timing = self._moments.timing[moments.index] if timing is None else timing
        votes = np.zeros((len(NAMES), len(moments), experts.classes))
        folds = fold_of[moments["track"]]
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
        for video in self._all.videos:
            table = track_ages(video)
            table["track"] += first
            first += len(video.numbers)
            table["look"] = latest_looks(table, self._moments.looks)
            wanted = ((table["hits"] > 1) & (fold_of[table["track"]] >= 0)).to_numpy()
            if not wanted.any():
                continue
            never, position = np.zeros(len(table)), self._config.temporal.position
            for rows, timing in replay(video, wanted, never, self._frame_rate, position):
                votes = self._held_out_votes(experts, fold_of, table.iloc[rows], timing)
                probabilities = np.exp(blend.log_probabilities(votes)[:, hot])
                scores = cautious(probabilities, ages(timing), self._frame_rate)
                yield table.iloc[rows][["track", "frame"]].assign(score=scores)
