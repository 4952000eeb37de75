"""Read shots from a long table, or from the table of one shot: CSV, Parquet or a pandas store."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import Needs
from fusiontool.augment.shots.layouts.record import (
    COLUMN_REMEDY,
    ShotRecord,
    in_seconds,
    is_shot_number,
    name_of_file,
)
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.tables.pandas_store import CONVERSION, PandasTable
from fusiontool.runtime.tables.read import TableFile, open_table
from fusiontool.runtime.tables.table import RowFilter


def table_records(path: Path, config: DataConfig, needs: Needs) -> Iterator[ShotRecord]:
    remedy = f"{COLUMN_REMEDY} If this is a side table, name it under data.classes or data.end."
    with open_table(path, [config.time_column], remedy) as file:
        remedy = f"{COLUMN_REMEDY} A file of one shot needs the shot's number as its name."
        return shots_in(file, name_of_file(path), config, needs, remedy)


def pandas_records(
    path: Path, key: str, frame: h5py.Group, config: DataConfig, needs: Needs
) -> Iterator[ShotRecord]:
    remedy = f"{COLUMN_REMEDY} Columns that pandas pickled are not read. {CONVERSION}"
    key = key.removeprefix("df_")
    name = key if is_shot_number(key) else name_of_file(path)
    return shots_in(PandasTable(path, frame), name, config, needs, remedy)


def shots_in(
    file: TableFile, name: str, config: DataConfig, needs: Needs, remedy: str
) -> Iterator[ShotRecord]:
    """Split a table into a record per shot. Without a column of ids it is the one shot `name`."""
    header = file.header
    clock, id_column = header.match(config.time_column), header.match(config.shot_column)
    if clock is None or (id_column is None and not is_shot_number(name)):
        raise InputError(
            f"{header.path} has no column '{config.shot_column if clock else config.time_column}' "
            f"among {listing(header.columns, 20)}. {remedy}"
        )
    keys = [clock, *filter(None, [id_column])]
    columns = [column for column in header.columns if column not in keys]
    only = RowFilter(id_column, needs.shots) if id_column and needs.shots else None
    helpful = needs.helpful_among(columns)
    table = file.read([*keys, *needs.among(columns), *helpful], only)
    time = in_seconds(table.numbers(clock), table.unit(clock), config, header.path)
    # Named signals are taken as they are, so that a stray word in one is reported.
    unnamed = helpful if needs.columns else columns
    signals = [column for column in columns if column not in unnamed or table.is_numeric(column)]
    record = ShotRecord(
        name,
        signals,
        facts=[column for column in columns if column not in signals],
        read=lambda column: Trace(time, table.numbers(column), table.unit(column)),
        words=lambda column: table.text(column, may_be_empty=True),
        time_unit=table.unit(clock),
        unstated_clocks=() if table.unit(clock) else tuple(signals),
    )
    if id_column:
        return record.split(table.ids(id_column))
    if not (np.diff(time) > 0).all():
        raise InputError(
            f"{header.path} has no column '{config.shot_column}' among {listing(columns, 20)}, "
            f"and its times do not rise as those of one shot would. {remedy}"
        )
    return iter([record])
