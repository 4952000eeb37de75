"""Tables in Parquet: one file, or a folder of parts."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from fusiontool.runtime.tables.table import Header, RowFilter, Table


class ParquetTable:
    def __init__(self, path: Path) -> None:
        self._file = parquet.ParquetFile(path)
        self.header = Header(path, self._file.schema_arrow.names)

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        if only is None:
            return Table(self.header, _plain(self._file.read(list(columns))))
        parts = [_plain(self._file.schema_arrow.empty_table().select(list(columns)))]
        groups = [k for k in range(self._file.num_row_groups) if self._holds_any(k, only)]
        for batch in self._file.iter_batches(row_groups=groups, columns=list(columns)):
            parts.append(_chosen(batch, only))
        return Table(self.header, pa.concat_tables(parts))

    def _holds_any(self, group: int, only: RowFilter) -> bool:
        """Whether a row group may hold a wanted id, by its stated range or else by its ids."""
        column = self._file.schema.names.index(only.column)
        known = self._file.metadata.row_group(group).column(column).statistics
        if known and known.has_min_max and isinstance(known.min, int):
            return any(known.min <= each <= known.max for each in only.integers)
        return bool(_chosen(self._file.read_row_group(group, [only.column]), only).num_rows)


class PartitionedTable:
    """A folder of parts. The names of its subfolders, such as `shot=30421`, are columns too."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset

        # Parts may have no suffix, and notes may lie beside them.
        files = [
            str(each)
            for each in sorted(path.rglob("*"))
            if each.is_file()
            and each.suffix.lower() in ("", ".parquet", ".parq", ".pq")
            and each.name[0] not in "._"
        ]
        parts = partial(dataset.dataset, files, partitioning="hive", partition_base_dir=str(path))
        found = parts()
        # Some parts may have columns that the first one lacks.
        schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        self._dataset = parts(schema=schema)
        self.header = Header(path, schema.names)

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        scanner = self._dataset.scanner(list(columns))
        batches = (scanner.projected_schema.empty_table(),), scanner.to_batches()
        parts = [_chosen(batch, only) for some in batches for batch in some]
        return Table(self.header, pa.concat_tables(parts))


def _chosen(batch: pa.RecordBatch | pa.Table, only: RowFilter | None) -> pa.Table:
    cells = _plain(pa.table(batch))
    return cells.filter(only.mask(cells[only.column])) if only else cells


def _plain(cells: pa.Table) -> pa.Table:
    """Turn categories and views into the types for which Arrow has all its functions."""

    def plain(kind: pa.DataType) -> pa.DataType:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.string() if pa.types.is_string_view(kind) else kind

    return pa.table([column.cast(plain(column.type)) for column in cells], cells.column_names)
