"""Describe discharges, and propose an augment config for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots import columns
from fusiontool.augment.shots.faults import doubt_about_unit
from fusiontool.augment.shots.files import shot_files
from fusiontool.augment.shots.read import is_labelled, is_table, read_shots, records, shot_names
from fusiontool.augment.shots.resample import gaps, typical_step
from fusiontool.augment.shots.shot import Shot
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.names import match_column
from fusiontool.runtime.progress import log
from fusiontool.runtime.seeds import random_stream
from fusiontool.runtime.tables.pandas_store import PandasTable
from fusiontool.runtime.tables.read import open_table
from fusiontool.start.starter import Setting, Survey

MOST_SHOTS_READ, SHOTS_TO_START_WITH, MOST_SIGNALS, MOST_STEPS = 200, 40, 8, 1000
# A signal's record may start or stop this share of the usual length away from the usual time.
MOST_OFFSET = 0.1
TIME_COLUMNS = ("time", "t", "times", "timebase", "timestamp")


def survey_shots(config: DataConfig) -> Survey:
    """Describe the shots, of many only some, and guess the keys that `config` does not set."""
    files, settings = shot_files(config, config.shots, config.side_tables), list[Setting]()

    def adopt(*guesses: Setting) -> None:
        nonlocal config
        new = [guess for guess in guesses if guess.key not in config.model_fields_set]
        config = config.model_copy(update={guess.key: guess.value for guess in new})
        settings.extend(new)

    adopt(*_key_columns(files[0], config))
    names = config.shots or shot_names(files, config)
    if not names:
        raise InputError(f"No shots in {files[0]}.")
    some = random_stream(0, "survey").permutation(names)[:MOST_SHOTS_READ].tolist()
    files = shot_files(config, some, config.side_tables)
    adopt(*_label_columns(files, config, some))
    shots = list(read_shots(files, config, some).values())
    if "time_unit" not in config.model_fields_set and doubt_about_unit(shots):
        reason = f"A guess: the file states no unit, and shots last about {_durations(shots)[1]:g}."
        for unit in ("ms", "us"):
            shots = list(
                read_shots(files, config.model_copy(update={"time_unit": unit}), some).values()
            )
            if not doubt_about_unit(shots):
                break
        log.warning(
            "Times are taken for %s. %s", {"ms": "milliseconds"}.get(unit, "microseconds"), reason
        )
        adopt(Setting("time_unit", unit, reason))
    signals = {name: _describe(name, shots) for name in _signal_names(shots, config)}
    summary = {
        "holds": "shots",
        "shots": len(names),
        "names": names,
        **({"shots_read": len(shots)} if len(shots) < len(names) else {}),
        "duration_s": dict(zip(("least", "median", "most"), _durations(shots), strict=True)),
        "with_disruption_time": sum(shot.disruption_time is not None for shot in shots),
        "classes": dict(Counter(shot.label for shot in shots if shot.label)),
        "signals": signals,
    }
    # Classes that the user lists choose their own shots.
    total = len(names) if isinstance(config.classes, str) or not config.classes else len(shots)

    def proposed() -> list[Setting]:
        every = [*_proposals(shots, signals, total), *settings]
        return [each._replace(key=f"data.{each.key}") for each in every]

    return Survey(summary, proposed)


def _key_columns(path: Path, config: DataConfig) -> Iterator[Setting]:
    """Guess the shot and time columns, if the file lacks those that `config` names."""
    times = (config.time_column, *TIME_COLUMNS)
    if is_labelled(path):
        return
    if is_table(path):
        with open_table(path, [times], "Name it with --set data.time_column=NAME.") as table:
            names = table.header.columns
    else:
        with open_hdf5(path) as file, reading(path):
            first = file.get(next(iter(file), "/"))
            names = [*file, *(first if hasattr(first, "keys") else ())]
            if first is not None and "pandas_type" in first.attrs:
                names = PandasTable(path, first).header.columns
    for key, usual in (("shot_column", columns.SHOT_COLUMNS), ("time_column", TIME_COLUMNS)):
        if not match_column(getattr(config, key), names) and (found := match_column(usual, names)):
            yield Setting(key, found)


def _label_columns(files: Sequence[Path], config: DataConfig, some: list[str]) -> Iterator[Setting]:
    """Guess the columns that give a shot's onset and its class."""
    _, record = next(records(files, config, columns.Needs(some[:1], ())))
    if phase := match_column(columns.PHASE_COLUMNS, record.signals):
        yield Setting("onset", phase, "A shot turns unstable where this leaves 0.")
    if (
        column := match_column(("class", "label", "shot_type"), [*record.signals, *record.facts])
        or phase
    ):
        # A column that changes within a shot holds no class.
        with suppress(InputError):
            trial = config.model_copy(update={"classes": column, "signals": record.signals[:1]})
            if len({shot.label for shot in read_shots(files, trial, some).values()} - {""}) > 1:
                yield Setting("classes", column, "The column with each shot's class.")


def _signal_names(shots: Sequence[Shot], config: DataConfig) -> list[str]:
    names = dict.fromkeys(name for shot in shots for name in shot.signals)
    labels = (config.onset, config.classes, *shots[0].label_columns)
    return config.signals or [
        name for name in names if columns.is_measurement(name) and name not in labels
    ]


def _durations(shots: Sequence[Shot]) -> list[float]:
    """The least, median and greatest duration of the shots, in seconds."""
    clocks = ([trace.time for trace in shot.signals.values() if len(trace.time)] for shot in shots)
    spans = [max(map(np.ptp, own), default=0) for own in clocks]
    return [float(f"{span:.6g}") for span in np.quantile(spans, [0, 0.5, 1])]


def _describe(name: str, shots: Sequence[Shot]) -> dict[str, Any]:
    traces = [shot.signals[name] for shot in shots if name in shot.signals]
    measured = [trace for trace in (trace.measured() for trace in traces) if len(trace.time) > 1]
    steps = np.concatenate([[], *(np.diff(trace.time) for trace in measured)])
    gap_lengths = np.concatenate([[], *(np.diff(gaps(trace.time)).ravel() for trace in measured)])
    values = np.concatenate([trace.values for trace in traces])
    finite = values[np.isfinite(values)]
    return {
        "units": ", ".join(sorted({trace.units for trace in traces} - {""})) or None,
        "shots": len(measured),
        "step_s": typical_step(steps) if measured else None,
        "least_step_s": float(f"{steps.min():.4g}") if measured else None,
        "missing": 1 - len(finite) / max(len(values), 1),
        "gaps": len(gap_lengths),
        "longest_gap_s": float(gap_lengths.max()) if len(gap_lengths) else None,
        "least": float(finite.min()) if len(finite) else None,
        "most": float(finite.max()) if len(finite) else None,
    }


def _proposals(shots: Sequence[Shot], signals: dict[str, Any], total: int) -> Iterator[Setting]:
    """Propose the signals and a few shots to start with, and examples of other keys."""
    chosen = _good_signals(shots, signals)
    left = f"`fusiontool inspect` lists all {len(signals)}."
    yield Setting("signals", chosen, left if len(chosen) < len(signals) else "")
    members = defaultdict(list)
    for shot in shots:
        members[shot.label].append(shot.name)
    if len(shots) < total:
        each = max(SHOTS_TO_START_WITH // len(members), 6)
        few = [name for names in members.values() for name in names[:each]]
        yield Setting("shots", few, f"Without this key all {total} are used.")
    one, other = np.array_split([shot.name for shot in shots[:4]], 2)
    example = {name: half.tolist() for name, half in (("one", one), ("other", other)) if len(half)}
    yield Setting("classes", example, "Or a side table, or a column.", is_active=False)
    duration, step = _durations(shots)[1], min(signals[name]["step_s"] for name in chosen)
    yield Setting("window", float(f"{duration / 2:.1g}"), "Seconds to keep before the end.", False)
    if duration / step > MOST_STEPS:
        coarse = float(f"{2 * duration / MOST_STEPS:.1g}")
        yield Setting("step", coarse, f"In seconds. The data's steps of {step:g} s are averaged.")


def _with_one_span(shots: Sequence[Shot], names: list[str]) -> list[str]:
    """Leave out signals whose records are offset from the current's, or else from the first's.

    Samples have every signal throughout, so they would make up the parts that no shot has.
    """

    def span(name: str) -> np.ndarray:
        times = [shot.signals[name].time for shot in shots]
        return np.median([time[[0, -1]] for time in times if len(time)], axis=0)

    usual = span(match_column(columns.CURRENT_COLUMNS, names) or names[0])
    tolerance = MOST_OFFSET * np.ptp(usual)
    return [name for name in names if np.abs(span(name) - usual).max() <= tolerance]


def _good_signals(shots: Sequence[Shot], signals: dict[str, Any]) -> list[str]:
    """Choose a few signals that vary and that most shots have. An array's channels rank last."""

    def varies(name: str) -> bool:
        values = (shot.signals[name].measured().values for shot in shots)
        return any(len(some) > 1 and np.ptp(some) > 0 for some in values)

    names = [n for n in signals if all(n in shot.signals for shot in shots) and varies(n)]
    names = [name for name in names if signals[name]["shots"] >= 0.9 * len(shots)] or names
    if not names:
        raise InputError("The shots share no signal that varies, so there is nothing to model.")
    names = _with_one_span(shots, names)
    family = {name: re.sub(r"\d+", "#", name) for name in names}
    sizes = Counter(family.values())
    best = sorted(names, key=lambda name: sizes[family[name]])[:MOST_SIGNALS]
    return [name for name in names if name in best]
