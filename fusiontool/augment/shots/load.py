"""From a config's `data` section to prepared classes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.prepare import prepare
from fusiontool.augment.shots.read import read_shots, shared_signals, shot_files
from fusiontool.augment.shots.shot_class import ShotClass


@dataclass(frozen=True)
class ShotSource:
    """The files behind a `data` section. Finding them reads none."""

    config: DataConfig
    files: list[Path]
    side_tables: list[Path]
    skipped: Collection[Path]

    @classmethod
    def find(cls, config: DataConfig, skip: Collection[Path] = ()) -> "ShotSource":
        tables = [source for source in config.time_sources if isinstance(source, Path)]
        return cls(
            config, shot_files(config, _listed_shots(config), [*skip, *tables]), tables, skip
        )

    @property
    def inputs(self) -> list[Path]:
        return self.files + self.side_tables

    def select(self, shots: list[str]) -> "ShotSource":
        """The source of other `shots` in the same files, as the one class `reference`."""
        update = {"classes": {"reference": shots}, "onset": None}
        return self.find(self.config.model_copy(update=update), self.skipped)

    def load_like(self, model: ShotClass) -> ShotClass:
        """Load the only class with the signals and the step of another."""
        config = self.config.model_copy(update={"signals": model.signals, "step": model.step})
        return replace(self, config=config).load(ragged=True)[0][0].shared()

    def load(self, ragged: bool) -> list[tuple[ShotClass, dict[str, Any]]]:
        """Read and prepare each class; see `prepare`."""
        config = self.config
        markers = [source for source in config.time_sources if isinstance(source, str)]
        shots = read_shots(self.files, config, _listed_shots(config), markers)
        classes = config.classes or {"all": list(shots)}
        members = {name: [shots[shot] for shot in names] for name, names in classes.items()}
        return prepare(
            members, config.signals or shared_signals(shots.values(), config.onset), config, ragged
        )


def _listed_shots(config: DataConfig) -> Collection[str]:
    return dict.fromkeys(shot for shots in config.classes.values() for shot in shots)
