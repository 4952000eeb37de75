"""The cells of a sweep: every distinct model that a grid of config values describes."""

from itertools import product
from math import prod
from typing import Any, NamedTuple, get_args

from fusiontool.hotspot.config import (
    CLASSIFIER_KEYS,
    NETWORK_KEYS,
    VIEW_KEYS,
    Augmentation,
    HotspotConfig,
    Resampling,
    is_read,
)
from fusiontool.runtime.config import with_values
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
    """`values` are the grid's for this `config`, without those that its model does not read."""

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
        read = {key: _value(own, key) for key in grid if is_read(own, key)}
        cells.setdefault(repr(read), Cell(read, own))
    for key in grid:
        if not any(key in cell.values for cell in cells.values()):
            raise InputError(
                f"sweep.grid: no cell reads {key}. Check 'method', which is {config.method}, and "
                "train.classifier."
            )
    return list(cells.values())


def _check(config: HotspotConfig, grid: dict[str, list[Any]]) -> None:
    known = ["method", "train.hot_spot_against_rest", *NETWORK_KEYS, *CLASSIFIER_KEYS]
    for section in ("temporal", "detect", "track"):
        known += [f"{section}.{name}" for name, _ in getattr(config, section)]
    known = [key for key in known if key not in VIEW_KEYS]
    for key, values in grid.items():
        if key not in known:
            raise InputError(f"sweep.grid cannot vary '{key}'. {suggestion(key, known)}")
        if not values:
            raise InputError(f"sweep.grid: '{key}' has no values.")
    if (count := prod(map(len, grid.values()))) > MOST_CELLS:
        raise InputError(f"sweep.grid has {count} cells, but at most {MOST_CELLS} are allowed.")


def _value(config: HotspotConfig, key: str) -> Any:
    value: Any = config
    for name in key.split("."):
        value = getattr(value, name)
    return value
