"""What a track's history says about it, as named numbers that no camera's scale enters."""

import numpy as np

from fusiontool.hotspot.learning.temporal.history import BANDS, CHANGE, HORIZONS, SHAPE

# A curve that changes less than this in a band, in e-foldings, counts as flat.
FLAT = 1e-3


def feature_matrix(
    states: np.ndarray, has_ended: np.ndarray, frame_shape: tuple[int, int] | None
) -> np.ndarray:
    """Return (state, feature). With a `frame_shape` the place on the sensor is among them."""
    columns = [*history_features(states).values(), has_ended]
    if frame_shape is not None:
        columns += list((states["place"] / frame_shape[::-1]).T)
    return np.array(columns, np.float32).T


def history_features(states: np.ndarray) -> dict[str, np.ndarray]:
    return {**_course(states), **_averages(states), **_following(states)}


def _course(states: np.ndarray) -> dict[str, np.ndarray]:
    age = states["time"] - states["start"] + 1
    travel = np.hypot(*(states["place"] - states["first_place"]).T)
    return {
        "age": np.log(age),
        "presence": np.minimum(states["hits"] / age, 1),
        "from_first_frame": 1.0 * (states["start"] < 1),
        "travel": np.log(0.1 + travel),
        "drift": np.log(0.01 + travel / age),
        "straightness": travel / (states["path"] + 1),
        "rise": states["top_flux"] - states["first_flux"],
        "fall": states["top_flux"] - states["flux"],
        "time_of_top": (states["top_time"] - states["start"]) / age,
        "gain_on_others": np.arcsinh(5 * states["gain"]),
        "growth": states["shape"][:, 0] - states["first_shape"][:, 0],
    }


def _averages(states: np.ndarray) -> dict[str, np.ndarray]:
    features = {}
    for horizon, means in zip(HORIZONS, states["means"].transpose(1, 2, 0), strict=True):
        for name, values in zip((*SHAPE, *CHANGE), means, strict=True):
            features[f"{horizon}.{name}"] = values if name in SHAPE else np.arcsinh(100 * values)
    for band, sums in zip(BANDS[2:], states["sums"].transpose(2, 1, 0), strict=True):
        features[f"own.{band}"] = np.arcsinh(20 * sums[0])
        features[f"gain_on_others.{band}"] = np.arcsinh(20 * (sums[0] - sums[2]))
    return features


def _following(states: np.ndarray) -> dict[str, np.ndarray]:
    """How the event's light goes with the plasma's: at once like a mirror, or with a lag."""
    weight = states["moments"][..., :1, :1]
    moments = states["moments"] / (weight + 1e-9)
    covariance = moments[..., 1:, 1:] - moments[..., 1:, :1] * moments[..., :1, 1:]
    spread = np.sqrt(np.maximum(covariance.diagonal(axis1=2, axis2=3), 0) + FLAT**2)
    correlation = covariance / (spread[..., :, None] * spread[..., None, :])
    # Shrunk towards 0, since a few frames correlate by chance.
    evidence = np.arctanh(0.99 * np.clip(correlation, -1, 1)) * weight / (weight + 4)
    features: dict[str, np.ndarray] = {}
    for h, horizon in enumerate(HORIZONS):
        found = {"calm_frames": np.log1p(weight[:, h, 0, 0])}
        for own, band in enumerate(BANDS):
            wall, others = own + len(BANDS), own + 2 * len(BANDS)
            found[f"spread.{band}"] = np.log(spread[:, h, own])
            found[f"spread_over_others.{band}"] = np.log(spread[:, h, own] / spread[:, h, others])
            slope = covariance[:, h, own, others] / spread[:, h, others] ** 2
            found[f"response.{band}"] = np.minimum(np.maximum(slope, -1), 2)
            for curve, plasma in (("wall", wall), ("others", others)):
                found[f"follows_{curve}.{band}"] = evidence[:, h, own, plasma]
                if band.startswith("over"):
                    # A lagging event changes now by what the plasma did a while ago.
                    lead = evidence[:, h, own, plasma - 1]
                    found[f"lags_{curve}.{band}"] = evidence[:, h, own - 1, plasma] - lead
        features |= {f"{horizon}.{name}": values for name, values in found.items()}
    return features
