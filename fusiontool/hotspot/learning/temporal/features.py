"""What a track's history says about it, as named numbers that no camera's scale enters."""

import numpy as np

from fusiontool.hotspot.learning.temporal.history import BANDS, CHANGE, HORIZONS, SHAPE
from fusiontool.runtime.jit import compiled

COURSE = (
    "age",
    "presence",
    "from_first_frame",
    "travel",
    "drift",
    "straightness",
    "rise",
    "fall",
    "time_of_top",
    "gain_on_others",
    "growth",
)
FOLLOWING = ("spread", "spread_over_others", "response", "follows_wall", "follows_others")
LAGGING = ("lags_wall", "lags_others")
# A curve that changes less than this in a band, in e-foldings, counts as flat.
FLAT = 1e-3

NAMES = (
    *COURSE,
    *(f"{name}.{band}" for band in BANDS[2:] for name in ("own", "gain_on_others")),
    *(
        f"{horizon}.{name}"
        for horizon in HORIZONS
        for name in (
            *SHAPE,
            *CHANGE,
            "calm_frames",
            *(f"{measure}.{band}" for band in BANDS for measure in FOLLOWING),
            *(f"{measure}.{band}" for band in BANDS[2:] for measure in LAGGING),
        )
    ),
)
_COUNT = len(NAMES)


def feature_matrix(
    states: np.ndarray, has_ended: np.ndarray, frame_shape: tuple[int, int] | None
) -> np.ndarray:
    """Return (state, feature): `NAMES`, `has_ended`, given a `frame_shape` the place in it, and
    the change channel's measures. New ones go last, since a model reads as many as it learnt from.
    """
    columns = [history_features(states), has_ended]
    if frame_shape is not None:
        columns += [states["x"] / frame_shape[1], states["y"] / frame_shape[0]]
    columns += [np.log1p(states[name]) for name in ("rise", "heating", "top_heating")]
    columns += [states["risen_hits"] / states["hits"], np.arcsinh(states["mirroring"])]
    return np.column_stack(columns).astype(np.float32)


def ages(features: np.ndarray) -> np.ndarray:
    """The time since each track's first detection."""
    return np.expm1(features[:, NAMES.index("age")])


@compiled
def history_features(states: np.ndarray) -> np.ndarray:
    features = np.empty((len(states), _COUNT))
    for row in range(len(states)):
        state = states[row]
        values = _course(state)
        for horizon in range(len(state["means"])):
            means = state["means"][horizon]
            for term in range(len(means)):
                values.append(means[term] if term < len(SHAPE) else np.arcsinh(100 * means[term]))
            _add_following(values, state["moments"][horizon])
        for column in range(_COUNT):
            features[row, column] = values[column]
    return features


@compiled
def _course(state: np.void) -> list[float]:
    age = state["time"] - state["start"] + 1
    travel = np.hypot(state["x"] - state["first_x"], state["y"] - state["first_y"])
    values = [
        np.log(age),
        min(state["hits"] / age, 1.0),
        1.0 * (state["start"] < 1),
        np.log(0.1 + travel),
        np.log(0.01 + travel / age),
        travel / (state["path"] + 1),
        state["top_flux"] - state["first_flux"],
        state["top_flux"] - state["flux"],
        (state["top_time"] - state["start"]) / age,
        np.arcsinh(5 * state["gain"]),
        state["area"] - state["first_area"],
    ]
    sums = state["sums"]
    for band in range(sums.shape[1]):
        values.append(np.arcsinh(20 * sums[0, band]))
        values.append(np.arcsinh(20 * (sums[0, band] - sums[2, band])))
    return values


@compiled
def _add_following(values: list[float], moments: np.ndarray) -> None:
    """How the event's light goes with the plasma's: at once like a mirror, or with a lag."""
    values.append(np.log1p(moments[0, 0]))
    for own in range(1, 1 + len(BANDS)):
        wall, others = own + len(BANDS), own + 2 * len(BANDS)
        slope = _covariance(moments, own, others) / _spread(moments, others) ** 2
        values.append(np.log(_spread(moments, own)))
        values.append(np.log(_spread(moments, own) / _spread(moments, others)))
        values.append(min(max(slope, -1.0), 2.0))
        values.append(_evidence(moments, own, wall))
        values.append(_evidence(moments, own, others))
    for own in range(3, 1 + len(BANDS)):
        for plasma in (own + len(BANDS), own + 2 * len(BANDS)):
            # A lagging event changes now by what the plasma did a while ago.
            values.append(_evidence(moments, own - 1, plasma) - _evidence(moments, own, plasma - 1))


@compiled
def _covariance(moments: np.ndarray, i: int, j: int) -> float:
    """Covariance of two signals. Signal 0 is 1, so `moments[0]` has the weight and the sums."""
    weight = moments[0, 0] + 1e-9
    return moments[i, j] / weight - moments[0, i] * moments[0, j] / weight**2


@compiled
def _spread(moments: np.ndarray, i: int) -> float:
    return np.sqrt(max(_covariance(moments, i, i), 0.0) + FLAT**2)


@compiled
def _evidence(moments: np.ndarray, i: int, j: int) -> float:
    """Fisher's z of the correlation, shrunk towards 0 since a few frames correlate by chance."""
    correlation = _covariance(moments, i, j) / (_spread(moments, i) * _spread(moments, j))
    return np.arctanh(0.99 * min(max(correlation, -1.0), 1.0)) * moments[0, 0] / (moments[0, 0] + 4)
