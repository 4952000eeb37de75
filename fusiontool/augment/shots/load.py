"""From a config's `data` section to prepared classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.classes import gather_classes, table_labels
from fusiontool.augment.shots.faults import doubt_about_unit, usable_shots
from fusiontool.augment.shots.files import shot_files
from fusiontool.augment.shots.prepare import prepare
from fusiontool.augment.shots.read import (
    Source,
    read_shots,
    shot_names,
    signals_to_model,
)
from fusiontool.augment.shots.shot import Shot
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.shots.timing import Timing, time_shots
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log


@dataclass(frozen=True)
class ShotSource[S: Source]:
    """The files or tables behind a `data` section. Finding files reads only a table of classes."""

    config: DataConfig
    files: list[S]
    skipped: Collection[Path]

    @classmethod
    def find(cls, config: DataConfig, skip: Collection[Path] = ()) -> ShotSource[Path]:
        return ShotSource(
            config, shot_files(config, _wanted(config), [*skip, *config.side_tables]), skip
        )

    def select(self, shots: list[str]) -> ShotSource[Path]:
        """The source of other `shots` in the same files, as the one class `reference`."""
        update = {"shots": shots, "classes": {"reference": shots}, "onset": None}
        return self.find(self.config.model_copy(update=update), self.skipped)

    def load_as(self, classes: Sequence[ShotClass]) -> list[ShotClass]:
        """Load the whole shots of a stored model's `classes` again, with their measurements."""
        members = {one.name: one.shots for one in classes}
        update = {"classes": members, "shots": [], "step": float(f"{classes[0].step:.9g}")}
        config = self.config.model_copy(update={**update, "signals": classes[0].signals})
        loaded = [shots for shots, _ in replace(self, config=config).load(ragged=True)]
        if labels := [name for name in config.signals if name not in loaded[0].signals]:
            raise InputError(
                f"The model has the label {listing(labels)} among its signals. Run "
                "`fusiontool augment fit` with this config first."
            )
        return loaded

    def load_like(self, model: ShotClass) -> ShotClass:
        """Load the only class with the signals and the step of another."""
        config = self.config.model_copy(update={"signals": model.signals, "step": model.step})
        return replace(self, config=config).load(ragged=True)[0][0]

    def load(self, ragged: bool) -> list[tuple[ShotClass, dict[str, Any]]]:
        """Read and prepare each class; see `prepare`."""
        config, read = self.config, self._read()
        listed = self._classes(read)
        shots, left_out = usable_shots({s: read[s] for names in listed.values() for s in names})
        signals = signals_to_model(list(shots.values()), config)
        timings = time_shots(list(shots.values()), signals, config)
        if not config.classes and "all" not in config.disruptive:
            listed = _by_kind(timings) or listed
        members = {name: [shots[s] for s in names if s in shots] for name, names in listed.items()}
        if empty := [name for name in members if not members[name]]:
            reasons = (f"{shot}, as {left_out[shot]}" for shot in listed[empty[0]])
            raise InputError(f"All shots of class '{empty[0]}' are left out: {listing(reasons)}.")
        if not config.signals:
            signals = _in_every_class(signals, members)
        prepared = prepare(members, signals, timings, config, ragged)
        for shot in shots.values():
            for fault in shot.faults:
                log.warning("In %s, %s.", shot, fault)
        for one, account in prepared:
            own = listed[one.name]
            if not config.classes and len(listed) > 1:
                is_quiet = one.name == "quiet"
                own = [s for s in left_out if (read[s].disruption_time is None) == is_quiet]
            account["faults"] = {s: list(shots[s].faults) for s in one.shots if shots[s].faults}
            account["left_out"] = {shot: left_out[shot] for shot in own if shot in left_out}
        return prepared

    def _read(self) -> dict[str, Shot]:
        config, wanted = self.config, _wanted(self.config)
        shots = read_shots(self.files, config, wanted)
        place = listing(config.path) if config.path else "the table"
        absent = [name for name in wanted if name not in shots]
        # A campaign's table of classes may well list more shots than are at hand.
        if absent and shots and isinstance(config.classes, Path) and not config.shots:
            log.warning(
                "%s also lists shots not in data.path: %s.", config.classes, listing(absent)
            )
        elif absent:
            there = listing(shot_names(self.files, config))
            raise InputError(f"No shot {listing(absent)} in {place}. Shots there: {there}.")
        if not shots:
            raise InputError(f"No shots in {place}.")
        if "time_unit" not in config.model_fields_set and (why := doubt_about_unit(shots.values())):
            raise InputError(
                f"The times have no unit, and {why}. Set data.time_unit to s, ms or us."
            )
        return shots

    def _classes(self, shots: dict[str, Shot]) -> dict[str, list[str]]:
        config = self.config
        if isinstance(config.classes, str):
            return gather_classes({name: shot.label for name, shot in shots.items()}, config)
        if isinstance(config.classes, Path):
            labels = table_labels(config.classes, config)
            return gather_classes({name: labels.get(name, "") for name in shots}, config)
        listed = config.classes or {"all": list(shots)}
        classes = {name: [s for s in members if s in shots] for name, members in listed.items()}
        if empty := [name for name, members in classes.items() if not members]:
            raise InputError(f"data.shots leaves no shot in the class {listing(empty)}.")
        return classes


def _in_every_class(signals: list[str], members: Mapping[str, Sequence[Shot]]) -> list[str]:
    """Leave out the signals that are empty throughout one class, but not in all."""

    def classes_with(signal: str) -> int:
        by_class = ([shot.signals[signal].values for shot in shots] for shots in members.values())
        return sum(any(np.isfinite(values).any() for values in own) for own in by_class)

    partial = [signal for signal in signals if 0 < classes_with(signal) < len(members)]
    if partial and partial != signals:
        log.warning("Left out, since a whole class lacks them: %s.", listing(partial))
        return [signal for signal in signals if signal not in partial]
    return signals


def _by_kind(timings: Mapping[str, Timing]) -> dict[str, list[str]] | None:
    """The classes `disruptive` and `quiet`, if the shots are of both kinds."""
    quiet = [shot for shot, timing in timings.items() if isnan(timing.disruption)]
    disruptive = [shot for shot, timing in timings.items() if not isnan(timing.disruption)]
    return {"disruptive": disruptive, "quiet": quiet} if disruptive and quiet else None


def _wanted(config: DataConfig) -> Collection[str]:
    """The shots that the config names, if it names any."""
    if config.shots or isinstance(config.classes, str):
        return dict.fromkeys(config.shots)
    if isinstance(config.classes, Path):
        return table_labels(config.classes, config)
    return dict.fromkeys(shot for shots in config.classes.values() for shot in shots)
