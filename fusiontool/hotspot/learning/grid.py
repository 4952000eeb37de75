"""The cells of a sweep: every distinct model that a grid of config values describes."""

from itertools import product
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from fusiontool.hotspot.config import VIEW_KEYS, Augmentation, HotspotConfig, Resampling
from fusiontool.hotspot.methods import CLASSIFIER_KEYS, METHODS, is_read
from fusiontool.runtime.config import values_at, with_values
from fusiontool.runtime.errors import InputError, suggestion

MOST_CELLS = 10_000
THESIS_GRID: dict[str, list[Any]] = {
    "method": ["published", "temporal"],
    "train.augmentation": list(get_args(Augmentation)),
    "train.classifier": ["network", "svm", "xgboost"],
    "train.fusion": ["mean", "concatenate"],
    "train.resampling": list(get_args(Resampling)),
}


class Cell(NamedTuple):
    """One model of a sweep: its `config`, and those of the grid's `values` that it reads."""

    values: dict[str, Any]
    config: HotspotConfig

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items())


def grid_of(config: HotspotConfig) -> dict[str, list[Any]]:
    return config.sweep.grid or THESIS_GRID


def cells_of(config: HotspotConfig) -> list[Cell]:
    grid = grid_of(config)
    cells: dict[str, Cell] = {}
    _check(config, grid)
    for values in product(*grid.values()):
        own = with_values(config, dict(zip(grid, values, strict=True)), "sweep.grid")
        read = {key: attrgetter(key)(own) for key in grid if is_read(own, key)}
        cells.setdefault(repr(read), Cell(read, own))
    for key in grid:
        if not any(key in cell.values for cell in cells.values()):
            raise InputError(
                f"sweep.grid: no cell reads {key}. Check 'method', which is {config.method}, and "
                "train.classifier."
            )
    return list(cells.values())


def _check(config: HotspotConfig, grid: dict[str, list[Any]]) -> None:
    own = (key for method in METHODS.values() for key in method.keys(config))
    keys = ("method", "detect", "track", "train.hot_spot_against_rest", *CLASSIFIER_KEYS, *own)
    known = [key for key in values_at(config, keys) if key not in VIEW_KEYS]
    for key, values in grid.items():
        if key not in known:
            raise InputError(f"sweep.grid cannot vary '{key}'. {suggestion(key, known)}")
        if not values:
            raise InputError(f"sweep.grid: '{key}' has no values.")
    if (count := prod(map(len, grid.values()))) > MOST_CELLS:
        raise InputError(f"sweep.grid has {count} cells, but at most {MOST_CELLS} are allowed.")
