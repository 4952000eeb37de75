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
# An alarm more than this many horizons early stopped a healthy plasma, and warns of nothing.
PREMATURE_HORIZONS = 3
# In seconds, about the time that a mitigation system needs.
USUAL_LEAST_WARNING = 0.03

Measures = dict[str, float | np.ndarray]


@dataclass(frozen=True)
class DisruptionTask:
    """Predict for each window whether the disruption comes within `horizon` seconds.

    A shot is caught if its first alarm comes at least `least_warning` seconds before its end, and
    is not premature. The threshold is to alarm in the share `false_alarm_rate` of healthy shots.
    Those are the quiet ones, or where none is quiet, the early parts of the others.
    """

    horizon: float
    least_warning: float
    false_alarm_rate: float

    @property
    def earliest(self) -> float:
        return PREMATURE_HORIZONS * self.horizon + 1e-9

    def labels(self, windows: Windows) -> np.ndarray:
        return (windows.countdown <= self.horizon + 1e-9).astype(np.int64)

    def healthy_peaks(self, windows: Windows, probabilities: np.ndarray) -> np.ndarray:
        is_quiet = np.isnan(windows.countdown)
        is_healthy = is_quiet if is_quiet.any() else windows.countdown > self.earliest
        peaks = _peaks(windows, probabilities[:, 1], is_healthy)
        return peaks[peaks >= 0]

    def shot_auc(self, windows: Windows, probabilities: np.ndarray) -> float:
        """The chance that a disruption's timely peak of risk is above a healthy shot's peak."""
        peaks = _peaks(windows, probabilities[:, 1], self._is_timely(windows.countdown))
        peaks = peaks[np.isfinite(windows.countdown[windows.shot_starts])]
        if not len(healthy := self.healthy_peaks(windows, probabilities)):
            return 0.5
        return float(np.mean(1 + np.sign(peaks[:, None] - healthy)) / 2)

    def measure(self, windows: Windows, probabilities: np.ndarray, known: np.ndarray) -> Measures:
        """Score the test `windows`, with thresholds from the `known` peaks of healthy shots."""
        truth, risk, starts = self.labels(windows), probabilities[:, 1], windows.shot_starts
        rates = np.append(FALSE_ALARM_RATES, self.false_alarm_rate)
        # A new shot passes the k-th lowest of n peaks with a chance of 1 − k / (n + 1).
        ranks = np.ceil((len(known) + 1) * (1 - rates) - 1e-9).astype(int).clip(max=len(known))
        thresholds = np.append(0, np.sort(known))[ranks]
        alarms = np.where(risk > thresholds[:, None], windows.countdown, -np.inf)
        first = np.maximum.reduceat(alarms, starts, axis=1)[
            :, np.isfinite(windows.countdown[starts])
        ]
        warnings = np.where(is_caught := self._is_timely(first), first, 0).mean(axis=1)
        is_false = self.healthy_peaks(windows, probabilities) > thresholds[-1]
        return {
            "true_positive_rate": is_caught[-1].mean(),
            "false_alarm_rate": is_false.sum() / max(len(is_false), 1),
            "shot_auc": self.shot_auc(windows, probabilities),
            "warning_time": warnings[-1],
            "average_precision": average_precision_score(truth, risk),
            "auc": roc_auc_score(truth, risk),
            "warning_curve": warnings[:-1],
        }

    def _is_timely(self, countdown: np.ndarray) -> np.ndarray:
        return (countdown >= self.least_warning - 1e-9) & (countdown <= self.earliest)


def _peaks(windows: Windows, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each shot's highest risk among the windows that count, or −1 if none does."""
    return np.maximum.reduceat(np.where(counts, risk, -1), windows.shot_starts)


@dataclass(frozen=True)
class ClassTask:
    """Predict each shot's class, as the one that its windows favour on average."""

    def labels(self, windows: Windows) -> np.ndarray:
        return windows.classes

    def healthy_peaks(self, windows: Windows, probabilities: np.ndarray) -> np.ndarray:
        """There is no threshold to set."""
        return np.zeros(0)

    def shot_auc(self, windows: Windows, probabilities: np.ndarray) -> float:
        return float(self.measure(windows, probabilities, np.zeros(0))["auc"])

    def measure(self, windows: Windows, probabilities: np.ndarray, _: np.ndarray) -> Measures:
        starts = windows.shot_starts
        by_shot = np.add.reduceat(probabilities, starts)
        by_shot /= by_shot.sum(axis=1, keepdims=True)
        truth = windows.classes[starts, None] == np.arange(by_shot.shape[1])
        return {
            "average_precision": average_precision_score(truth, by_shot),
            "auc": roc_auc_score(truth, by_shot),
            "accuracy": np.mean(by_shot.argmax(axis=1) == windows.classes[starts]),
        }


type Problem = DisruptionTask | ClassTask


def choose_task(classes: Sequence[ShotClass], config: BenefitConfig) -> Problem:
    """Choose to warn of disruptions, unless there are none or they are classes to tell apart."""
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
    disruptive = [shots for shots in classes if np.isfinite(shots.disruptions).all()]
    if len(classes) < 2 and not disruptive:
        raise InputError("A predictor needs disruptions, or two classes; see data.classes.")
    if not disruptive or (len(disruptive) == len(classes) > 1 and not config.horizon):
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
    least_warning = config.least_warning or min(USUAL_LEAST_WARNING, horizon / 4)
    task = DisruptionTask(horizon, least_warning, config.false_alarm_rate)
    if task.least_warning > task.earliest:
        raise InputError(f"benefit.least_warning must be at most {task.earliest:.3g} s.")
    if len(disruptive) == len(classes) and np.median(np.hstack(lengths)) <= task.earliest:
        raise InputError(
            f"Every shot disrupts, so false alarms count over {task.earliest:.3g} s before the "
            "end, and most shots are not that long. Lower benefit.horizon."
        )
    return task
