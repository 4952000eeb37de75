"""The realism test: can a classifier tell short windows of samples from windows of real shots?"""

from typing import NamedTuple

import numpy as np

WINDOW_STEPS = 8
FEATURES = ("mean", "deviation", "change", "roughness")
MOST_WINDOWS, MOST_FEATURE_VALUES = 5000, 200_000
TREES = 100
BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "eta": 0.15,
    "max_bin": 128,
    "nthread": 1,
}


class Realism(NamedTuple):
    """The realism test's `auc`, 0.5 if samples pass for real, and what gives them away.

    `clues` (signal, feature) is each feature's share of the gap between the classifier's scores of
    samples and of shots, on the test windows. The shares add up to 1.
    """

    auc: float
    clues: np.ndarray


def window_features(series: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The `FEATURES` (window, signal x feature) of up to `most` random windows without NaN."""
    counts = np.cumsum(np.pad(np.isfinite(series).all(axis=2), ((0, 0), (1, 0))), axis=1)
    member, start = np.nonzero(counts[:, WINDOW_STEPS:] - counts[:, :-WINDOW_STEPS] == WINDOW_STEPS)
    chosen = rng.choice(len(member), min(most, len(member)), replace=False)
    windows = series[member[chosen, None], start[chosen, None] + np.arange(WINDOW_STEPS)]
    change, bends = windows[:, -1] - windows[:, 0], np.diff(windows, 2, axis=1)
    features = [windows.mean(axis=1), windows.std(axis=1), change, bends.std(axis=1)]
    return np.stack(features, axis=2).reshape(len(windows), len(FEATURES) * series.shape[2])


def realism(
    training: tuple[np.ndarray, np.ndarray],
    test: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Realism | None:
    """Train and score a classifier on pairs (real shots, samples), each (member, time, signal).

    The result is None if one of the four has no window without NaN.
    """
    import xgboost

    signals = training[0].shape[2]
    most = min(MOST_WINDOWS, max(MOST_FEATURE_VALUES // (signals * len(FEATURES)), 500))
    sets = []
    for shots, samples in (training, test):
        real = window_features(shots, most, rng)
        drawn = window_features(samples, len(real), rng)
        if not len(drawn):
            return None
        labels = np.repeat([0, 1], [len(real), len(drawn)])
        sets.append(xgboost.DMatrix(np.concatenate([real, drawn]), labels, nthread=1))
    booster = xgboost.train(BOOSTING, sets[0], TREES)
    is_drawn = sets[1].get_label() == 1
    parts = booster.predict(sets[1], pred_contribs=True, approx_contribs=True)
    scores = parts.sum(axis=1)
    real, drawn = np.sort(scores[~is_drawn]), scores[is_drawn]
    below = sum(np.searchsorted(real, drawn, side).mean() for side in ("left", "right")) / 2
    clues = (parts[is_drawn, :-1].mean(axis=0) - parts[~is_drawn, :-1].mean(axis=0)).clip(min=0)
    return Realism(float(below / len(real)), clues.reshape(signals, -1) / (clues.sum() or 1))
