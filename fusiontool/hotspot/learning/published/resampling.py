"""Even out the classes with imbalanced-learn (thesis, section 5.1)."""

from typing import Any

import numpy as np

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import TrainConfig
from fusiontool.runtime.errors import InputError


def class_counts(classes: np.ndarray) -> dict[str, int]:
    return {CLASSES[k]: int(n) for k, n in zip(*np.unique_counts(classes), strict=True)}


def require_neighbours(classes: np.ndarray, config: TrainConfig) -> None:
    """Refuse a training set in which a class is too small to interpolate in."""
    name, count = min(class_counts(classes).items(), key=lambda item: item[1])
    if config.resampling != "none" and count <= config.neighbours:
        raise InputError(
            f"{config.resampling} needs {config.neighbours + 1} tracks of each class in every "
            f"fold, but one has {count} of {name}. Lower train.neighbours, or set "
            "train.resampling to none."
        )


def resample(
    features: np.ndarray, classes: np.ndarray, config: TrainConfig, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    if config.resampling == "none":
        return features, classes
    require_neighbours(classes, config)
    try:
        features, resampled = _sampler(config, seed).fit_resample(features, classes)
    except (RuntimeError, ValueError) as error:
        raise _unsuited(config, str(error).split(". ")[0].rstrip(".").lower()) from error
    if lost := class_counts(classes).keys() - class_counts(resampled).keys():
        raise _unsuited(config, f"it removed every track of {lost.pop()}")
    return features, resampled


def require_effect(before: np.ndarray, after: np.ndarray, config: TrainConfig) -> None:
    """Refuse resampling that changed nothing, as Borderline-SMOTE does on separated classes."""
    counts = class_counts(before)
    is_uneven = len(set(counts.values())) > 1
    if config.resampling != "none" and is_uneven and class_counts(after) == counts:
        raise _unsuited(config, "it added none, as no track lies near another class")


def _unsuited(config: TrainConfig, reason: str) -> InputError:
    return InputError(
        f"train.resampling: {config.resampling} does not suit these tracks: {reason}."
    )


def _sampler(config: TrainConfig, seed: int) -> Any:
    from imblearn.combine import SMOTEENN, SMOTETomek
    from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE

    smote = SMOTE(k_neighbors=config.neighbours, random_state=seed)
    return {
        "SMOTE": smote,
        "Borderline-SMOTE": BorderlineSMOTE(k_neighbors=config.neighbours, random_state=seed),
        "ADASYN": ADASYN(n_neighbors=config.neighbours, random_state=seed),
        "SMOTEENN": SMOTEENN(smote=smote, random_state=seed),
        "SMOTETomek": SMOTETomek(smote=smote, random_state=seed),
    }[config.resampling]
