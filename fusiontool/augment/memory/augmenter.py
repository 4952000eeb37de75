"""Fit to a table in memory, and draw tables like it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from fusiontool.augment import rows
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.fitting import prepared_classes
from fusiontool.augment.memory.layout import Layout
from fusiontool.augment.models.drawing import Samples, draw_batches, join
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.conditions import Wishes
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.shots.load import ShotSource
from fusiontool.runtime.config import build_config, values_at, with_values
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.parallel import thread_pool

KEYS = ("seed", "jobs", "method", "data", "model", "sample.colouring", "sample.keep_positive")


class Augmenter:
    """Turns a few discharges into many, as `augment fit` and `augment sample` do.

    The arguments are the config's keys without their sections: `seed`, `jobs`, `method`, all under
    `data` and `model` but `path`, and `colouring` and `keep_positive`.

    Examples
    --------
    >>> augmenter = Augmenter(signals=["ip", "n_e"], seed=0).fit(table)
    >>> more = augmenter.sample(100, "disruptive", at={"ip": 1.0e6})
    """

    def __init__(self, **keys: Any) -> None:
        dotted = values_at(AugmentConfig(output=Path()), KEYS).keys() - {"data.path"}
        known = {key.rpartition(".")[2]: key for key in sorted(dotted)}
        if unknown := keys.keys() - known.keys():
            name = min(unknown)
            raise InputError(f"Augmenter has no argument '{name}'. {suggestion(name, known)}")
        config = build_config(AugmentConfig, {"output": "."}, (), "Augmenter", Path.cwd())
        changes = {known[key]: _plain(value) for key, value in keys.items()}
        self.config = with_values(config, changes | {"sample.format": "table"}, "Augmenter")
        self._fitted: dict[str, FittedClass] = {}

    def fit(self, table: Any) -> Self:
        """Fit each class of a long pandas DataFrame or xarray Dataset, and return the augmenter."""
        config, (self._layout, cells) = self.config, Layout.of(table, self.config.data)
        prepared = prepared_classes(ShotSource(config.data, [cells], ()), config)
        with thread_pool(config.jobs) as pool:
            fitted = [
                METHODS[config.method].fit(replace(shots, clean_among=None), config.model, pool)
                for shots, _ in prepared
            ]
        self._fitted = {each.shots.name: each.among(fitted, config.model) for each in fitted}
        values = [each.shots.values.tobytes() for each in self._fitted.values()]
        self._origin = short_name(values_at(config, KEYS[2:]), values)
        return self

    @property
    def classes(self) -> dict[str, FittedClass]:
        """Each class's model, by name."""
        if not self._fitted:
            raise InputError("This Augmenter is not fitted yet. Call its `fit` first.")
        return self._fitted

    @property
    def fitted_on(self) -> list[Any]:
        """The ids of all shots that the samples draw on. Keep those out of every test set."""
        names = dict.fromkeys(shot for each in self.classes.values() for shot in each.shots.shots)
        return [self._layout.ids[name] for name in names]

    def sample(
        self, count: int, name: object = None, *, at: Wishes | None = None, seed: int | None = None
    ) -> Any:
        """Draw `count` shots of the class `name`, or of each class, in the fitted table's layout.

        `at` is the config's `sample.at`. The same arguments give the same shots, so pass another
        `seed` for others.
        """
        seed, parts = self.config.seed if seed is None else int(seed), []
        domains = rows.has_domains([each.shots for each in self.classes.values()])
        for each in self.classes if name is None else [self._class_named(name)]:
            shots = self.classes[each].shots
            values, labels = rows.as_rows(shots, self.draw(count, each, at, seed), domains)
            labels["shot"] += rows.first_shot(self._origin, each, _plain(at), seed)
            parts.append(self._layout.frame(shots, values, labels))
        return self._layout.like_input(pd.concat(parts, ignore_index=True))

    def draw(self, count: int, name: str, at: Wishes | None, seed: int) -> Samples:
        """Draw samples as arrays on the class's grid."""
        keys = {"sample.count": _plain(count), "sample.at": _plain(at)}
        settings, fitted = with_values(self.config, keys, "sample").sample, self.classes[name]
        if settings.count == "balance":
            raise InputError("Augmenter.sample takes a number of shots.")
        with thread_pool(self.config.jobs) as pool:
            draw, size = fitted.sampler(settings), fitted.shots.values[0].size
            return join(draw_batches(draw, size, settings.count, pool, seed, name))

    def _class_named(self, name: object) -> str:
        by_label = {label: each for each, label in self._layout.labels.items()}
        if (found := by_label.get(name, str(name))) not in self.classes:
            raise InputError(f"There is no class '{name}'. There are: {listing(self.classes)}.")
        return found


def _plain(value: Any) -> Any:
    """Turn NumPy's and pandas's values and containers into Python's own, as a config holds them."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return list(map(_plain, value)) if isinstance(value, list | tuple | range | set) else value
