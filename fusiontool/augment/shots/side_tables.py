"""Tables with a row per shot, which give its class or its times."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import (
    CLASS_COLUMNS,
    END_COLUMNS,
    FLAT_TOP_COLUMNS,
    ONSET_COLUMNS,
    SHOT_COLUMNS,
)
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import match_column

if TYPE_CHECKING:
    from fusiontool.runtime.tables.table import Table

NAMED_COLUMNS = (*CLASS_COLUMNS, *END_COLUMNS, *ONSET_COLUMNS, *FLAT_TOP_COLUMNS[0])


class SideTable(NamedTuple):
    table: Table
    shots: list[str]
    columns: list[str]


def read_side_table(path: Path, config: DataConfig, wanted: Sequence[tuple[str, ...]]) -> SideTable:
    """Read a table with a row per shot, and find a column for each tuple of `wanted` names.

    If one column is wanted and the table has only one, it may have any name without another use.
    """
    from fusiontool.runtime.tables.read import read_table

    id_names = (config.shot_column, *SHOT_COLUMNS)
    table = read_table(path, [id_names])
    id_column = table.header.find(id_names)
    others = [name for name in table.header.columns if name != id_column]
    columns = []
    for names in wanted:
        found = match_column(names, others)
        if len(others) == len(wanted) == 1 and not match_column(NAMED_COLUMNS, others):
            found = others[0]
        if found is None:
            raise InputError(f"{path} needs a column named one of: {listing(names)}.")
        columns.append(found)
    ids = table.ids(id_column)
    is_first = np.isin(np.arange(len(ids)), np.unique(ids, return_index=True)[1])
    table.require(is_first, "this shot already has a row")
    return SideTable(table, ids.tolist(), columns)
