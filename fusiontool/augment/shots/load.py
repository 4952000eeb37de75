"""From a config's `data` section to prepared classes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.classes import gather_classes, table_labels
from fusiontool.augment.shots.prepare import prepare
from fusiontool.augment.shots.read import read_shots, shared_signals, shot_files, shot_names
from fusiontool.augment.shots.shot import Shot
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log


@dataclass(frozen=True)
class ShotSource:
    """The files behind a `data` section. Finding them reads none but a table of classes."""

    config: DataConfig
    files: list[Path]
    skipped: Collection[Path]

    @classmethod
    def find(cls, config: DataConfig, skip: Collection[Path] = ()) -> "ShotSource":
        return cls(config, shot_files(config, _wanted(config), [*skip, *config.side_tables]), skip)

    @property
    def inputs(self) -> list[Path]:
        return self.files + self.config.side_tables

    def select(self, shots: list[str]) -> "ShotSource":
        """The source of other `shots` in the same files, as the one class `reference`."""
        update = {"shots": shots, "classes": {"reference": shots}, "onset": None}
        return self.find(self.config.model_copy(update=update), self.skipped)

    def load_like(self, model: ShotClass) -> ShotClass:
        """Load the only class with the signals and the step of another."""
        config = self.config.model_copy(update={"signals": model.signals, "step": model.step})
        return replace(self, config=config).load(ragged=True)[0][0].shared()

    def load(self, ragged: bool) -> list[tuple[ShotClass, dict[str, Any]]]:
        """Read and prepare each class; see `prepare`."""
        config, shots = self.config, self._read()
        classes = self._classes(shots)
        members = {name: [shots[shot] for shot in names] for name, names in classes.items()}
        used = [shot for group in members.values() for shot in group]
        return prepare(members, config.signals or shared_signals(used, config), config, ragged)

    def _read(self) -> dict[str, Shot]:
        config, wanted = self.config, _wanted(self.config)
        shots = read_shots(self.files, config, wanted)
        absent = [name for name in wanted if name not in shots]
        # A campaign's table of classes may well list more shots than are at hand.
        if absent and shots and isinstance(config.classes, Path) and not config.shots:
            log.warning(
                "%s also lists shots not in data.path: %s.", config.classes, listing(absent)
            )
        elif absent:
            there = listing(shot_names(self.files, config))
            raise InputError(
                f"No shot {listing(absent)} in {listing(config.path)}. Shots there: {there}."
            )
        if not shots:
            raise InputError(f"No shots in {listing(config.path)}.")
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


def _wanted(config: DataConfig) -> Collection[str]:
    """The shots that the config names, if it names any."""
    if config.shots or isinstance(config.classes, str):
        return dict.fromkeys(config.shots)
    if isinstance(config.classes, Path):
        return table_labels(config.classes, config)
    return dict.fromkeys(shot for shots in config.classes.values() for shot in shots)
