"""Read the shots and signals that a config asks for."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fusiontool.augment.config import TABLE_SUFFIXES, DataConfig
from fusiontool.augment.shots.columns import Needs, is_measurement
from fusiontool.augment.shots.countdowns import counts_down
from fusiontool.augment.shots.labels import read_labels
from fusiontool.augment.shots.layouts.hdf5 import hdf5_records
from fusiontool.augment.shots.layouts.record import COLUMN_REMEDY, ShotRecord
from fusiontool.augment.shots.one_shot import load_shot
from fusiontool.augment.shots.shot import Shot
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.formats import CLASSIC_NETCDF, first_bytes, is_zarr, plain_name
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.names import match_column, natural_order
from fusiontool.runtime.progress import log

if TYPE_CHECKING:
    from fusiontool.runtime.tables.read import TableFile

type Source = Path | TableFile


def read_shots(
    files: Iterable[Source], config: DataConfig, wanted: Collection[str]
) -> dict[str, Shot]:
    """Read those of the `wanted` shots that there are, or all, in the order of their names."""
    shots: dict[str, Shot] = {}
    for path, record in records(files, config, Needs.of(config, wanted)):
        if record.name in shots:
            raise InputError(f"data.path holds {shots[record.name]} and again in {path}.")
        if not wanted or record.name in wanted:
            with reading(path):
                shots[record.name] = load_shot(record, path, config)
    return read_labels({name: shots[name] for name in sorted(shots, key=natural_order)}, config)


def shot_names(files: Iterable[Source], config: DataConfig) -> list[str]:
    """All shots in the files, found without reading a signal."""
    found = records(files, config, Needs((), [config.time_column]))
    return sorted({record.name for _, record in found}, key=natural_order)


def records(
    files: Iterable[Source], config: DataConfig, needs: Needs
) -> Iterator[tuple[Path, ShotRecord]]:
    """Yield each shot's file and record. A record can be read only until the next is yielded."""
    for path in files:
        if not isinstance(path, Path):
            from fusiontool.augment.shots.layouts.tables import shots_in

            found = shots_in(path, "", config, needs, COLUMN_REMEDY)
            yield from ((path.header.path, record) for record in found)
        elif is_labelled(path):
            from fusiontool.augment.shots.layouts.labelled import labelled_records

            yield from ((path, record) for record in labelled_records(path, config))
        elif is_table(path):
            from fusiontool.augment.shots.layouts.tables import table_records

            yield from ((path, record) for record in table_records(path, config, needs))
        else:
            with open_hdf5(path) as file, reading(path):
                yield from ((path, record) for record in hdf5_records(path, file, config, needs))


def is_labelled(path: Path) -> bool:
    """Whether a file is Zarr or classic netCDF."""
    with reading(path):
        return is_zarr(path) if path.is_dir() else first_bytes(path).startswith(CLASSIC_NETCDF)


def is_table(path: Path) -> bool:
    return path.is_dir() or plain_name(path).suffix.lower() in TABLE_SUFFIXES


def signals_to_model(shots: Collection[Shot], config: DataConfig) -> list[str]:
    """The signals in `data.signals`, or else those of every shot in file order, without labels."""

    def is_label(name: str) -> bool:
        traces = [shot.signals[name].measured() for shot in shots]
        is_code = all(len(np.unique(trace.values)) <= 3 for trace in traces)
        return name == config.onset or is_code or counts_down(traces, config)

    first = next(iter(shots))
    if config.signals:
        if not (named := [name for name in config.signals if name not in first.label_columns]):
            raise InputError(f"data.signals lists only labels: {listing(config.signals)}.")
        return named
    names = first.signals
    labels = [*first.label_columns, *(name for name in config.time_columns if is_label(name))]
    labels += [config.classes] if isinstance(config.classes, str) else []
    # The config may spell a column in another way than the file, and then a shot has both.
    unwanted = {*labels, *(name for name in names if match_column(tuple(labels), [name]))}
    unwanted |= {name for name in config.time_columns if match_column(name, set(names) - {name})}
    shared = [
        name
        for name in filter(is_measurement, names)
        if name not in unwanted and all(name in shot.signals for shot in shots)
    ]
    every = {name for shot in shots for name in filter(is_measurement, shot.signals)}
    if partial := sorted(every - unwanted - set(shared)):
        log.warning("Left out, since some shots lack them: %s.", listing(partial))
    if not shared:
        raise InputError("The shots have no signal in common. List some under data.signals.")
    return shared
