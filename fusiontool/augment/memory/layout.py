"""How a user's table is laid out, so that samples can be handed back in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.augment.config import DataConfig
from fusiontool.augment.rows import Columns
from fusiontool.augment.shots.classes import class_of
from fusiontool.augment.shots.columns import COUNTDOWN
from fusiontool.augment.shots.layouts.record import time_scale
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.tables.memory import MemoryTable
from fusiontool.runtime.tables.table import Header
from fusiontool.runtime.units import seconds_per


@dataclass(frozen=True)
class Layout:
    """A table's columns and their types, and its own values for each shot's id and class's label.

    `index` names the columns that were its index. A Dataset has a `dimension`.
    """

    config: DataConfig
    header: Header
    types: pd.Series
    ids: dict[str, Any]
    labels: dict[str, Any]
    index: list[str]
    dimension: str | None

    @classmethod
    def of(cls, table: Any, config: DataConfig) -> tuple[Layout, MemoryTable]:
        frame, units, dimension = table, {}, None
        if hasattr(table, "data_vars") and len(table.dims) == 1:
            (dimension,) = table.dims
            units = {name: each.attrs.get("units", "") for name, each in table.variables.items()}
            frame = table.reset_index(list(table.indexes)[:1]).to_dataframe().reset_index(drop=True)
        elif not isinstance(table, pd.DataFrame):
            raise InputError(
                "Shots must be in a pandas DataFrame, or in an xarray Dataset of one dimension, "
                f"with a row for each shot and time. This is a {type(table).__name__}."
            )
        index = [name for name in frame.index.names if name is not None and name not in frame]
        frame = (frame.reset_index(index) if index else frame).rename(columns=str)
        cells = MemoryTable(frame, units)
        header, shot_column = cells.header, cells.header.find(config.shot_column)
        shots = frame.drop_duplicates(shot_column)
        names = MemoryTable(shots, {}).read([shot_column], None).ids(shot_column)
        ids = dict(zip(names.tolist(), shots[shot_column].tolist(), strict=True))
        labels = {}
        if isinstance(config.classes, str):
            for label in frame[header.find(config.classes)].dropna().unique().tolist():
                labels[class_of(np.array([str(label)]), config.classes, "the table")] = label
        return cls(config, header, frame.dtypes, ids, labels, index, dimension), cells

    def frame(self, shots: ShotClass, values: np.ndarray, labels: Columns) -> pd.DataFrame:
        """Return rows with the table's own names of columns, unit of time, and kind of ids."""
        config, header, labels = self.config, self.header, dict(labels)
        shot, time = header.find(config.shot_column), header.find(config.time_column)
        unit = time_scale(header.unit(time), config, header.path)
        is_text = isinstance(next(iter(self.ids.values())), str)
        columns = {shot: labels.pop("shot").astype(str if is_text else np.int64)}
        columns[time] = self._as_times(time, labels.pop("time"), unit)
        columns |= dict(zip(map(header.find, shots.signals), values.T, strict=True))
        if countdown := header.match(COUNTDOWN):
            unit = seconds_per(header.unit(countdown)) or unit
        labels[COUNTDOWN] = self._as_times(countdown, labels[COUNTDOWN], unit)
        columns |= {header.match(name) or name: each for name, each in labels.items()}
        kind = header.find(config.classes) if isinstance(config.classes, str) else "class"
        return pd.DataFrame(columns | {kind: self.labels.get(shots.name, shots.name)})

    def _as_times(self, column: str | None, seconds: np.ndarray, unit: float) -> Any:
        """Seconds in a column's `unit`, or as durations if it holds dates or durations."""
        is_temporal = column is not None and self.types[column].kind in "mM"
        return pd.to_timedelta(seconds, "s") if is_temporal else seconds / unit

    def like_input(self, frame: pd.DataFrame) -> Any:
        """Give `frame` the table's order of columns and its index, or make it a Dataset too."""
        shared = [name for name in self.types.index if name in frame]
        frame = frame[[*shared, *frame.columns.difference(shared, sort=False)]]
        if self.dimension is None:
            index = [name for name in self.index if name in frame]
            return frame.set_index(index) if index else frame
        dataset = frame.rename_axis(self.dimension).to_xarray().drop_vars(self.dimension)
        for name, unit in self.header.units.items():
            if unit and name in dataset:
                dataset[name].attrs["units"] = unit
        keys = (self.config.shot_column, self.config.time_column)
        return dataset.set_coords(list(map(self.header.find, keys)))
