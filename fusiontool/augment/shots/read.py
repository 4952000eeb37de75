"""Read the shots and signals that a config asks for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from fusiontool.augment.config import TABLE_SUFFIXES, DataConfig
from fusiontool.augment.shots.classes import class_of
from fusiontool.augment.shots.columns import (
    COUNTDOWN,
    CURRENT_COLUMNS,
    DISRUPTION_COLUMNS,
    DOMAIN_COLUMNS,
    Needs,
    is_measurement,
    names_a_disruption,
)
from fusiontool.augment.shots.countdowns import countdown_end, counts_down
from fusiontool.augment.shots.faults import check_clocks, without_faults
from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.labels import read_labels
from fusiontool.augment.shots.layouts.hdf5 import hdf5_records
from fusiontool.augment.shots.layouts.record import Record
from fusiontool.augment.shots.shot import Shot, Trace, sorted_trace
from fusiontool.augment.shots.timing import disruption_time
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.inputs import find_files
from fusiontool.runtime.names import MISSING_VALUES, match_column, natural_order
from fusiontool.runtime.progress import log

SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc", ".csv", ".tsv", ".parquet")


def shot_files(config: DataConfig, wanted: Collection[str], skip: Collection[Path]) -> list[Path]:
    """List the data files. If each `wanted` shot has a file of its name, only those count."""
    files = find_files(config.path, SUFFIXES, "data.path", skip)
    if wanted and set(wanted) <= {path.stem for path in files}:
        return [path for path in files if path.stem in wanted]
    return files


def read_shots(
    files: Iterable[Path], config: DataConfig, wanted: Collection[str]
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


def shot_names(files: Iterable[Path], config: DataConfig) -> list[str]:
    """All shots in the files, found without reading a signal."""
    found = records(files, config, Needs((), [config.time_column]))
    return sorted({record.name for _, record in found}, key=natural_order)


def records(
    files: Iterable[Path], config: DataConfig, needs: Needs
) -> Iterator[tuple[Path, Record]]:
    """A record can be read until the next is asked for."""
    for path in files:
        if path.suffix.lower() in TABLE_SUFFIXES:
            from fusiontool.augment.shots.layouts.tables import table_records

            yield from ((path, record) for record in table_records(path, config, needs))
        else:
            with open_hdf5(path) as file, reading(path):
                yield from ((path, record) for record in hdf5_records(path, file, config, needs))


def signals_to_model(shots: Collection[Shot], config: DataConfig) -> list[str]:
    """`data.signals`, or else those that every shot has, in file order. Never a label."""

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


def load_shot(record: Record, path: Path, config: DataConfig) -> Shot:
    owner, known = f"shot {record.name} in {path}", [*record.signals, *record.facts]

    faults: dict[str, None] = {}

    def find(name: str, required: bool = True) -> str | None:
        stored = match_column(name, record.signals) or match_column(name, known)
        if stored is None and required:
            hint = suggestion(name, record.signals)
            raise InputError(f"Shot {record.name} in {path} has no signal '{name}'. {hint}")
        return stored

    def trace(name: str, required: bool = True) -> Trace:
        if (stored := find(name, required)) is None:
            return Trace(np.zeros(0), np.zeros(0))
        return sorted_trace(*record.read(stored), f"Signal '{name}' of {owner}")

    def times(name: str) -> Trace:
        """A time without a unit has that of the shot's clock."""
        found = trace(name, required=not record.is_sparse)
        is_time = not found.units and len(np.unique(found.measured().values)) <= 1
        return found._replace(units=record.time_unit) if is_time else found

    def column(name: str) -> Trace:
        is_signal = name in config.signals or name not in config.time_columns
        if names_a_disruption(name):
            return times(name)
        found = trace(name) if is_signal else times(name)
        is_one_time = not is_signal and len(np.unique(found.measured().values)) <= 1
        found, notes = (found, []) if is_one_time else without_faults(found, name)
        faults.update(dict.fromkeys(notes))
        return found

    names = config.signals or list(filter(is_measurement, record.signals))
    helpful = Needs.of(config, ()).helpful_among(record.signals)
    signals = {
        name: column(name) for name in dict.fromkeys([*names, *helpful, *config.time_columns])
    }
    unstated = [name for name in names if find(name) in record.unstated_clocks]
    check_clocks({name: signals[name].time for name in names}, unstated, owner)
    disruption = record.disruption_time
    if match_column(COUNTDOWN, record.signals):
        disruption = countdown_end(trace(COUNTDOWN).measured(), config)
    elif stated := match_column(DISRUPTION_COLUMNS, known):
        words = {word.lower() for word in np.unique(record.words(stated)).tolist()}
        if not words <= set(MISSING_VALUES):
            disruption = disruption_time(times(stated).measured(), config, f"'{stated}' of {owner}")
    label = ""
    if isinstance(config.classes, str) and (stored := find(config.classes, not record.is_sparse)):
        label = class_of(record.words(stored), config.classes, owner)
    current = match_column(CURRENT_COLUMNS, signals) or _named_current(signals, config)
    domain = match_column(DOMAIN_COLUMNS, record.signals)
    current_trace = _if_measured(signals[current]) if current else None
    phases = _if_measured(trace(domain)) if domain else None
    return Shot(record.name, path, signals, disruption, label, current_trace, phases, tuple(faults))


def _named_current(signals: Mapping[str, Trace], config: DataConfig) -> str | None:
    """A signal from which the config finds the end or the flat-top is a current, by any name."""
    for name in (config.end, config.flat_top):
        if isinstance(name, str) and name in signals:
            trace = signals[name].measured()
            if is_continuous([trace.values]) and not counts_down([trace], config):
                return name
    return None


def _if_measured(trace: Trace) -> Trace | None:
    return measured if len((measured := trace.measured()).time) > 1 else None
