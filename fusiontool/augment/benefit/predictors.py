"""Two plain predictors, and the user's. Each trains on windows and returns probabilities.

Windows (window, signal, step) are standardised and may hold NaN.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from fusiontool.runtime.errors import FusiontoolError, InputError

TREES = 100
BOOSTING = {"eta": 0.1, "max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.8, "max_bin": 64}
NETWORK_UPDATES, BATCH, CHANNELS = 400, 128, 32
# Beyond this many deviations a value is a spike, which would swamp the network.
LARGEST_INPUT = 8


class TrainingSet(NamedTuple):
    windows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def boosted_trees(training: TrainingSet, test: np.ndarray, seed: int, threads: int) -> np.ndarray:
    """Train XGBoost on statistics of the windows, and predict the `test` windows."""
    import xgboost

    windows, labels, weights = training
    classes = labels.max() + 1
    task = {"objective": "multi:softprob", "num_class": classes}
    task = task if classes > 2 else {"objective": "binary:logistic"}
    data = xgboost.DMatrix(_statistics(windows), labels, weight=weights, nthread=threads)
    booster = xgboost.train({**BOOSTING, **task, "seed": seed, "nthread": threads}, data, TREES)
    found = booster.inplace_predict(_statistics(test))
    return found if classes > 2 else np.column_stack([1 - found, found])


def _statistics(windows: np.ndarray) -> np.ndarray:
    """Each signal's latest value, mean, deviation and change over the window."""
    latest = windows[:, :, -1]
    return np.hstack([latest, windows.mean(axis=2), windows.std(axis=2), latest - windows[:, :, 0]])


def small_network(training: TrainingSet, test: np.ndarray, seed: int, threads: int) -> np.ndarray:
    """Train a network with one convolution on the windows, and predict the `test` windows."""
    import torch
    from torch import nn

    def tensor(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.nan_to_num(values).clip(-LARGEST_INPUT, LARGEST_INPUT))

    # Layers this small run slower on several threads.
    torch.set_num_threads(1)
    windows, labels, weights = training
    _, signals, steps = windows.shape
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential(
            nn.Conv1d(signals, CHANNELS, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(CHANNELS * steps, CHANNELS),
            nn.ReLU(),
            nn.Linear(CHANNELS, int(labels.max()) + 1),
        )
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, NETWORK_UPDATES)
    inputs, targets = tensor(windows), torch.from_numpy(labels)
    rng = np.random.default_rng(seed)
    for batch in rng.choice(len(labels), (NETWORK_UPDATES, BATCH), p=weights / weights.sum()):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        logits = torch.cat([network(part) for part in tensor(test).split(4096)])
        return logits.double().softmax(1).numpy()


def users_own(
    make: Callable[[], Any], training: TrainingSet, test: np.ndarray, seed: int, threads: int
) -> np.ndarray:
    """Train a classifier with scikit-learn's interface on the flattened windows."""
    model, (windows, labels, weights) = make(), training
    if hasattr(model, "random_state") and model.random_state is None:
        model.random_state = seed
    try:
        model.fit(windows.reshape(len(windows), -1), labels, sample_weight=weights)
        return np.asarray(model.predict_proba(test.reshape(len(test), -1)))
    except (AttributeError, TypeError, ValueError) as error:
        raise FusiontoolError(f"benefit.predictors: {model!r:.60} failed: {error}") from error


PREDICTORS = {"xgboost": boosted_trees, "network": small_network}


def find_predictor(name: str) -> Callable[[TrainingSet, np.ndarray, int, int], np.ndarray]:
    return PREDICTORS.get(name) or partial(users_own, imported(name))


def imported(name: str) -> Callable[[], Any]:
    """Return the user's class or function `module:name`."""
    try:
        return resolve_name(name)
    except (AttributeError, ImportError) as error:
        raise InputError(
            f"benefit.predictors: cannot import {name}: {error}. Is its folder in PYTHONPATH?"
        ) from error
