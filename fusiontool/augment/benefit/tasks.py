"""What a predictor is asked: to warn of a disruption, or to name a shot's class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from fusiontool.augment.benefit.windows import Windows
from fusiontool.augment.config import BenefitConfig
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError, listing

FALSE_ALARM_RATES = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.5])
HEADLINE_RATE = 0.1
# An alarm more than this many horizons early stopped a healthy plasma, and warns of nothing.
PREMATURE_HORIZONS = 3

Measures = dict[str, float | np.ndarray]


@dataclass(frozen=True)
class DisruptionTask:
    """Predict for each window whether the disruption comes within `horizon` seconds."""

    horizon: float

    def labels(self, windows: Windows) -> np.ndarray:
        return (windows.countdown <= self.horizon + 1e-9).astype(np.int64)

    def measure(self, windows: Windows, probabilities: np.ndarray) -> Measures:
        truth, risk = self.labels(windows), probabilities[:, 1]
        warnings = self._warning_times(windows, risk)
        return {
            "average_precision": average_precision_score(truth, risk),
            "auc": roc_auc_score(truth, risk),
            "warning_time": warnings[FALSE_ALARM_RATES == HEADLINE_RATE].item(),
            "warning_curve": warnings,
        }

    def _warning_times(self, windows: Windows, risk: np.ndarray) -> np.ndarray:
        """The mean warning, 0 for a miss, at the best threshold within each false-alarm rate."""
        starts = windows.shot_starts
        is_quiet = np.isnan(windows.countdown[starts])
        quiet_peaks = np.maximum.reduceat(risk, starts)[is_quiet]
        thresholds = np.quantile(quiet_peaks, 1 - FALSE_ALARM_RATES, method="inverted_cdf")
        alarms = np.where(risk > thresholds[:, None], windows.countdown, 0)
        first = np.maximum.reduceat(alarms, starts, axis=1)[:, ~is_quiet]
        timely = np.where(first <= PREMATURE_HORIZONS * self.horizon, first, 0)
        return np.maximum.accumulate(timely.mean(axis=1))


@dataclass(frozen=True)
class ClassTask:
    """Predict each shot's class, as the one that its windows favour on average."""

    def labels(self, windows: Windows) -> np.ndarray:
        return windows.classes

    def measure(self, windows: Windows, probabilities: np.ndarray) -> Measures:
        starts = windows.shot_starts
        by_shot = np.add.reduceat(probabilities, starts)
        by_shot /= by_shot.sum(axis=1, keepdims=True)
        truth = windows.classes[starts, None] == np.arange(by_shot.shape[1])
        return {
            "average_precision": average_precision_score(truth, by_shot),
            "auc": roc_auc_score(truth, by_shot),
            "accuracy": np.mean(by_shot.argmax(axis=1) == windows.classes[starts]),
        }


def choose_task(classes: Sequence[ShotClass], config: BenefitConfig) -> DisruptionTask | ClassTask:
    """Choose the disruption task if some classes disrupt and others do not, else the class task."""
    memberships = Counter(shot for shots in classes for shot in shots.shots)
    if repeated := [shot for shot, count in memberships.items() if count > 1]:
        raise InputError(
            f"data.classes lists shot {listing(repeated)} in several classes, so a split could "
            "train and test on the same shot. Keep each in one class."
        )
    for shots in classes:
        if 0 < np.isnan(shots.disruptions).sum() < len(shots.shots):
            raise InputError(
                f"Class '{shots.name}' mixes shots that disrupt with others, such as "
                f"{shots.shots[np.isnan(shots.disruptions).argmax()]}. Split it in data.classes."
            )
    if len(classes) < 2:
        raise InputError("A predictor needs at least two classes to tell apart; see data.classes.")
    disruptive = [shots for shots in classes if np.isfinite(shots.disruptions).all()]
    if len(disruptive) in (0, len(classes)):
        return ClassTask()
    for shots in disruptive:
        if np.isnan(shots.common_disruption):
            raise InputError(f"The disruptions of class '{shots.name}' must align; see data.align.")
    leads = np.concatenate([shots.disruptions - shots.onsets for shots in disruptive])
    lengths = [np.isfinite(s.values).any(axis=2).sum(axis=1) * s.step for s in disruptive]
    usual = np.nanmedian(leads) if np.isfinite(leads).any() else np.median(np.hstack(lengths)) / 5
    horizon = config.horizon or float(usual)
    if (nearest := max(shots.common_disruption - shots.time[-1] for shots in disruptive)) > horizon:
        raise InputError(
            f"The data stop {nearest:.3g} s before the disruption, so benefit.horizon must be "
            f"longer than {horizon:.3g} s."
        )
    return DisruptionTask(horizon)
