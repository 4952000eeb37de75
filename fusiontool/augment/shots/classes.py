"""Which shots form which class, where a column or a side table says so."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fusiontool.augment.config import DataConfig, check_classes, check_disruptive
from fusiontool.augment.shots.columns import CLASS_COLUMNS
from fusiontool.augment.shots.side_tables import read_side_table
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import MISSING_VALUES, natural_order, normalise
from fusiontool.runtime.progress import log

MOST_CLASSES = 1000


def class_of(words: np.ndarray, column: str, owner: str) -> str:
    """The class that a column gives a shot, or "". A column that turns from 0 to x gives x."""
    found = {_plain(word) for word in np.unique(words).tolist()} - {""}
    if len(found) > 1:
        found.discard("0")
    if len({normalise(word) for word in found}) > 1:
        raise InputError(
            f"data.classes: '{column}' has several values in {owner}: {listing(sorted(found), 4)}."
        )
    return min(found, default="")


def table_labels(path: Path, config: DataConfig) -> dict[str, str]:
    """Each shot's class by a side table. An empty cell leaves the shot out."""
    table, shots, (column,) = read_side_table(path, config, [CLASS_COLUMNS])
    words = map(_plain, table.text(column, may_be_empty=True).tolist())
    if not (labels := {shot: word for shot, word in zip(shots, words, strict=True) if word}):
        raise InputError(f"data.classes: {path} gives no shot a class.")
    return labels


def gather_classes(labels: Mapping[str, str], config: DataConfig) -> dict[str, list[str]]:
    """Group shots by their labels. Spellings that differ only in style are one class."""
    if not any(labels.values()):
        raise InputError(
            f"data.classes: '{config.classes}' gives none of {listing(labels)} a class."
        )
    if unlabelled := [shot for shot, label in labels.items() if not label]:
        log.warning("data.classes gives no class for %s. Left out.", listing(unlabelled))
    spellings: dict[str, str] = {}
    for label, _ in Counter(filter(None, labels.values())).most_common():
        if (usual := spellings.setdefault(normalise(label), label)) != label:
            log.warning("data.classes: '%s' is taken for '%s'.", label, usual)
    classes = defaultdict(list)
    for shot, label in labels.items():
        if label:
            classes[spellings[normalise(label)]].append(shot)
    try:
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"there are {len(classes)} classes, and the limit is {MOST_CLASSES}")
        check_classes(classes)
        check_disruptive(config.disruptive, classes)
    except ValueError as error:
        raise InputError(f"data.classes ({config.classes}): {error}.") from error
    order = natural_order if all(name.isdigit() for name in classes) else normalise
    return {name: classes[name] for name in sorted(classes, key=order)}


def _plain(word: str) -> str:
    """Spell a class the same, whether a file stores it as text, a float, an integer or a bool."""
    word = re.sub(r"^(-?\d+)[.,]0+$", r"\1", word.strip())
    # "none" is a usual name for the class of quiet shots.
    if word.lower() in MISSING_VALUES and word.lower() != "none":
        return ""
    return {"true": "1", "false": "0"}.get(word.lower(), " ".join(word.split()))
