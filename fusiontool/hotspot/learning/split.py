"""Choose the videos on which a model is scored."""

import re
from collections.abc import Collection, Mapping

import numpy as np

# W7-X names hold the day and the programme: AEQ31_edi_20181002_049_161934, 20181002.047_AEQ31.
_PROGRAMME = re.compile(r"(?<!\d)(\d{8})[._](\d{3})(?!\d)")


def discharge_of(video: str) -> str:
    """The programme in a video's name, which all its cameras share; else the name itself."""
    found = _PROGRAMME.search(video)
    return ".".join(found.groups()) if found else video


def hold_out(
    classes: Mapping[str, Collection[str]], share: float, rng: np.random.Generator
) -> list[str]:
    """Pick about `share` of the discharges, given the classes that each video has tracks of.

    Training keeps every class. Among the rest, discharges that add a class to the score go first.
    """
    by_discharge: dict[str, set[str]] = {}
    for video, names in classes.items():
        by_discharge.setdefault(discharge_of(video), set()).update(names)
    everything = set().union(*by_discharge.values())
    training = [str(name) for name in rng.permutation(sorted(by_discharge))]
    scored: set[str] = set()
    for _ in range(max(round(share * len(training)), 1) if share else 0):
        spare = [
            name
            for name in training
            if everything == set().union(*(by_discharge[n] for n in training if n != name))
        ]
        if spare:
            chosen = max(spare, key=lambda name: len(by_discharge[name] - scored))
            scored |= by_discharge[chosen]
            training.remove(chosen)
    return [video for video in classes if discharge_of(video) not in training]
