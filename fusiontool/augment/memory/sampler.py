"""A step for imbalanced-learn's pipelines that adds synthetic shots to each training fold."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from fusiontool.augment.memory.augmenter import Augmenter
from fusiontool.augment.shots.columns import COUNTDOWN
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import match_column

CLASS, ONSET = "label of the shot", "label of the row"


class ShotSampler(BaseEstimator):
    """Fits an `Augmenter` to the rows that it is given, and appends `count` shots of each class.

    `options` are the augmenter's arguments, but for `classes` and `onset`, which the labels decide.
    A shot's class is its label, or 1 if its labels turn from 0 to 1.
    """

    def __init__(self, count: int = 200, options: dict[str, Any] | None = None) -> None:
        self.count, self.options = count, options

    def fit_resample(self, X: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the long table `X` and each row's label `y`, with the samples' after them."""
        options, y = dict(self.options or {}), np.asarray(y)
        data = Augmenter(**options).config.data
        names = list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else []
        shot, time = (match_column(name, names) for name in (data.shot_column, data.time_column))
        if not (shot and time):
            needed = listing([data.shot_column, data.time_column])
            raise InputError(f"ShotSampler needs a DataFrame with the columns {needed}.")
        by_shot = pd.Series(y).groupby(X[shot].to_numpy())
        table, options["classes"] = X.assign(**{CLASS: by_shot.transform("max").to_numpy()}), CLASS
        varies, horizon = bool((by_shot.nunique() > 1).any()), None
        if varies and not np.isin(y, [0, 1]).all():
            raise InputError("ShotSampler needs labels of 0 and 1, or one label for each shot.")
        is_positive = table[CLASS].to_numpy() == 1
        if varies:
            left = _time_left(X, shot, time)
            horizon = _horizon(left[is_positive], y[is_positive])
            if horizon is None:
                table, options["onset"] = table.assign(**{ONSET: y.astype(float)}), ONSET
        self.augmenter_ = Augmenter(**options).fit(table.reset_index(drop=True))
        more = self.augmenter_.sample(self.count)
        labels = more[CLASS].to_numpy()
        if varies:
            left = _time_left(more.reindex(columns=X.columns), shot, time)
            labels = (labels == 1) & (more["phase"] == 1 if horizon is None else left <= horizon)
        both = pd.concat([X, more.reindex(columns=X.columns)], ignore_index=True)
        return both, np.concatenate([y, np.asarray(labels).astype(y.dtype)])


def _time_left(table: pd.DataFrame, shot: str, time: str) -> np.ndarray:
    """Each row's time until the disruption if the table has that, else until its shot's end."""
    if countdown := match_column(COUNTDOWN, map(str, table.columns)):
        return table[countdown].to_numpy(float)
    return (table.groupby(shot)[time].transform("max") - table[time]).to_numpy(float)


def _horizon(left: np.ndarray, labels: np.ndarray) -> float | None:
    """The time left below which all labels are 1 and above which none is, if there is one."""
    last, first = left[labels == 1].max(), left[labels == 0].min(initial=np.inf)
    # Rounding can put rows at the very horizon on either side.
    return (last + first) / 2 if last <= first * (1 + 1e-4) else None
