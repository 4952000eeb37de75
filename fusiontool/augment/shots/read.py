"""Read the shots and signals that a config asks for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fusiontool.augment.config import TABLE_SUFFIXES, DataConfig
from fusiontool.augment.shots.records import Record, hdf5_records, table_records
from fusiontool.augment.shots.shot import Shot, Trace, sorted_trace
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.hdf5 import SECONDS_PER_UNIT, open_hdf5, reading
from fusiontool.runtime.inputs import find_files
from fusiontool.runtime.names import match_name, natural_order, normalise

SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc", ".csv", ".tsv", ".parquet")
COUNTDOWN = "time_until_disrupt"
# Left out when the config names no signals.
BOOKKEEPING = {
    COUNTDOWN,
    "idx",
    "index",
    "label",
    "class",
    "phase",
    "alarm_tag",
    "commit_hash",
    "split",
    "synthetic",
    "density_limit_phase",
}


def shot_files(config: DataConfig, wanted: Collection[str], skip: Collection[Path]) -> list[Path]:
    """List the data files. If each `wanted` shot has a file of its name, only those count."""
    files = find_files(config.path, SUFFIXES, "data.path", skip)
    if wanted and set(wanted) <= {path.stem for path in files}:
        return [path for path in files if path.stem in wanted]
    return files


def read_shots(
    files: Iterable[Path], config: DataConfig, wanted: Collection[str], markers: Sequence[str] = ()
) -> dict[str, Shot]:
    """Read the `wanted` shots, or all, with the config's signals and the `markers` signals."""
    shots: dict[str, Shot] = {}
    seen: list[str] = []
    for path in files:
        with reading(path):
            for record in _records(path, config):
                seen.append(record.name)
                if record.name in shots:
                    raise InputError(f"data.path holds {shots[record.name]} and again in {path}.")
                if not wanted or record.name in wanted:
                    shots[record.name] = _load(record, path, config, markers)
    if unknown := [name for name in wanted if name not in shots]:
        raise InputError(
            f"No shot {listing(unknown)} in {listing(config.path)}. Shots there: {listing(seen)}."
        )
    if not shots:
        raise InputError(f"No shots in {listing(config.path)}.")
    return {name: shots[name] for name in sorted(shots, key=natural_order)}


def shared_signals(shots: Collection[Shot], label: object) -> list[str]:
    """The signals that every shot has, apart from counters and labels, in the file's order."""
    candidates = filter(_is_measurement, next(iter(shots)).signals)
    names = [name for name in candidates if name != label and all(name in s.signals for s in shots)]
    if not names:
        raise InputError("The shots have no signal in common. List some under data.signals.")
    return names


def _is_measurement(name: str) -> bool:
    return normalise(name) not in BOOKKEEPING


def _records(path: Path, config: DataConfig) -> Iterator[Record]:
    if path.suffix.lower() in TABLE_SUFFIXES:
        yield from table_records(path, config)
    else:
        with open_hdf5(path) as file:
            yield from hdf5_records(path, file, config)


def _load(record: Record, path: Path, config: DataConfig, markers: Sequence[str]) -> Shot:
    def trace(name: str) -> Trace:
        stored = match_name(name, record.signals)
        if stored is None:
            hint = suggestion(name, record.signals)
            raise InputError(f"Shot {record.name} in {path} has no signal '{name}'. {hint}")
        return sorted_trace(
            *record.read(stored), f"Signal '{name}' of shot {record.name} in {path}"
        )

    names = config.signals or list(filter(_is_measurement, record.signals))
    disruption_time = record.disruption_time
    if match_name(COUNTDOWN, record.signals):
        disruption_time = _disruption_time(trace(COUNTDOWN).measured(), config)
    signals = {name: trace(name) for name in dict.fromkeys([*names, *markers])}
    return Shot(record.name, path, signals, disruption_time)


def _disruption_time(countdown: Trace, config: DataConfig) -> float | None:
    # Some tables hold the countdown at 0 after the disruption, and others mark quiet shots by -1.
    before = countdown.values > 0
    if not before.any():
        return None
    unit = SECONDS_PER_UNIT.get(countdown.units, SECONDS_PER_UNIT[config.time_unit])
    return float(np.median(countdown.time[before] + countdown.values[before] * unit))
