"""Keep related tracks together, and choose those on which a model is scored."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from fusiontool.hotspot.config import TrainConfig
from fusiontool.runtime.errors import InputError

SEARCH_FOLDS = 5

_DATE = r"(?:19|20)\d\d-?[01]\d-?[0-3]\d(?!\d)"
_DAY = rf"(?<!\d)(?P<day>{_DATE})"
# What follows the hour in 16-19-34.
_PAIR = r"(?:[-_.:]\d\d(?!\d))"
_MINUTES_AND_SECONDS = f"{_PAIR}{_PAIR}(?!{_PAIR})"
# A frame size, or a time of day in a name that has a date: cameras start seconds apart.
_SIZE, _TIME = r"\d+x\d+", r"(?<!\d)[0-2]\d[0-5]\d[0-5]\d(?!\d)"
_NO_CAMERAS = "shot|discharge|pulse|program|campaign|op\\d|run|day|exp|test|take|seq|vid|clip|movie"
_PATTERNS = {
    "discharge": [
        rf"(?<!screen)(?<!snap)(?:shot|discharge|pulse)[ ._-]?(?!{_DATE})(?P<discharge>\d+)",
        # W7-X's day and programme: AEQ31_edi_20181002_049_161934, 20181002.047_AEQ31.
        rf"(?P<discharge>{_DAY}[._-](?P<programme>\d{{3}}|\d\d(?!{_MINUTES_AND_SECONDS})))(?!\d|[mun]?s\b|[mun]s|fps|k?hz)",
        rf"(?:programme|program)[ ._-]?(?!{_DATE})(?P<discharge>\d+)",
    ],
    "day": [_DAY],
    "camera": [
        # W7-X names its cameras after their ports.
        r"(?<![a-z])(?P<camera>AE[A-Z]\d\d)(?!\d)",
        r"(?<![a-z])(?P<camera>(?:camera|cam|view)"
        r"(?:[ ._-]?\d{1,3}(?!\d)|[ ._-][a-z]+|[a-z](?![a-z])))",
        rf"(?<![a-z])(?!{_NO_CAMERAS})(?P<camera>[a-z]{{2,}}\d{{1,3}})(?!\d)",
    ],
}


def name_part(video: str, part: str, pattern: str | None = None) -> str | None:
    """The discharge, day or camera in a video's name, or None if the name does not tell."""
    if pattern is not None and part in re.compile(pattern).groupindex:
        found = re.search(pattern, video)
        return _without_padding(found[part]) if found and found[part] else None
    for candidate in _PATTERNS[part]:
        if found := re.search(candidate, video, re.IGNORECASE):
            programme = found.groupdict().get("programme")
            # A short number may as well count cameras or takes, with a long one as the discharge.
            is_short = part == "discharge" and len(programme or found[part]) < 3
            if is_short and _long_numbers(video):
                return None
            if programme:
                return f"{found['day'].replace('-', '')}.{programme:0>3}"
            return _without_padding(re.sub(r"[ ._-]", "", found[part].upper()))
    if part != "discharge" or len(numbers := _long_numbers(video)) > 1:
        return None
    return numbers[0] if numbers else name_part(video, "day")


def _without_padding(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _long_numbers(video: str) -> list[str]:
    """What may be the discharge: the numbers of 4 digits or more that are no size or time."""
    rest = re.sub(f"{_SIZE}|{_DAY}|{_TIME}" if name_part(video, "day") else _SIZE, " ", video)
    return list(dict.fromkeys(map(_without_padding, re.findall(r"\d{4,}", rest))))


def is_among(discharge: str, known: Iterable[str]) -> bool:
    return _without_padding(discharge) in map(_without_padding, known)


def refuse_ambiguous(video: str, pattern: str | None) -> None:
    """Refuse a name in which several numbers may be the discharge. A split could leak by it."""
    if name_part(video, "discharge", pattern) is None and _long_numbers(video):
        raise InputError(
            f"Several numbers in '{video}' may be its discharge. Set train.names to a regular "
            "expression with the group (?P<discharge>...)."
        )


def discharge_of(video: str, pattern: str | None = None) -> str:
    """The discharge in a video's name, which its cameras share, or else the whole name."""
    return name_part(video, "discharge", pattern) or video


def group_of(video: str, config: TrainConfig) -> str:
    """The discharge, day or camera by which a video's tracks are kept together."""
    if config.split_by == "discharge" and config.names is None:
        return discharge_of(video)
    if (found := name_part(video, config.split_by, config.names)) is None:
        raise InputError(
            f"Cannot tell the {config.split_by} from the name '{video}'. Set train.names to a "
            f"regular expression with the group (?P<{config.split_by}>...)."
        )
    return found


def hold_outs(
    truth: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield masks that each hold out about `share` of the groups, until none is left to score.

    No group is held out twice, nor where training would lose a class. Each mask gets about its
    share of every class. A negative `truth` is no class.
    """
    names, members = np.unique(groups, return_inverse=True)
    classes, kinds = np.unique(truth, return_inverse=True)
    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (members, kinds), 1)
    counts = counts[:, classes >= 0]
    totals, waiting = counts.sum(axis=0), rng.permutation(len(names)).tolist()
    size, rounds = max(share * len(names), 1), 0
    while share and waiting:
        held: list[int] = []
        rounds += 1
        while round(rounds * size) > len(names) - len(waiting) and len(held) < size:
            shares = (counts[held].sum(axis=0) + counts[waiting]) / totals
            misfit = (np.sqrt(shares) - np.sqrt((len(held) + 1) / len(names))) ** 2
            costs = np.where((shares < 1).all(axis=1), misfit.sum(axis=1), np.inf)
            if not np.isfinite(costs).any():
                break
            held.append(waiting.pop(int(costs.argmin())))
        if not held:
            return
        yield np.isin(members, held)


def search_folds(
    truth: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Stratified folds within a training set, for its search, calibration and threshold.

    They keep groups whole, but for the tracks of a class that lies in only one group.
    """
    units = np.unique(groups, return_inverse=True)[1]
    alone = np.isin(truth, confined_classes(truth, groups))
    units[alone] = len(units) + np.arange(alone.sum())
    return list(islice(hold_outs(truth, units, 1 / SEARCH_FOLDS, rng), SEARCH_FOLDS))


def confined_classes(truth: np.ndarray, groups: np.ndarray) -> list[int]:
    return [kind for kind in np.unique(truth).tolist() if len(set(groups[truth == kind])) == 1]
