"""Prepare a config's shots for its method. `augment fit` and `Augmenter` both start here."""

from typing import Any

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log


def prepared_classes(
    source: ShotSource, config: AugmentConfig
) -> list[tuple[ShotClass, dict[str, Any]]]:
    """Return each class's shots and an account of their preparation. Refuses what cannot fit."""
    is_whole = METHODS[config.method].models_whole_shots
    if config.model.bounds and not is_whole:
        raise InputError(f"model.bounds needs method: hierarchical, not {config.method}.")
    prepared = source.load(ragged=is_whole)
    for shots, account in prepared:
        check_constraints(shots, config.model)
        if account["outliers"] and not is_whole:
            message = "Class '%s' has outliers, which `%s` takes for data."
            log.warning(message, shots.name, config.method)
    return prepared
