"""Whether a view is like those that a model was trained on, and what follows if it is not.

In a familiar view the model is trusted, and heating alarms only if it is stronger or longer than
any that was harmless in training. In an unfamiliar one, whatever keeps brightening in one place
alarms.
"""

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusiontool.hotspot.tracking.heating import SUSPECT_HEATING
from fusiontool.hotspot.tracking.view import View

# `watch` starts sooner without pandas.
if TYPE_CHECKING:
    import pandas as pd

    from fusiontool.hotspot.tracking.store import VideoTracks

# A measure is unusual if it lies this factor outside the training's range.
MARGIN = 1.7
# A view is unfamiliar while most of the last frames are unusual. A faulty frame is not enough,
# and nor is a dark start.
FRAMES_REMEMBERED = 41
# Heating alarms in a familiar view from this multiple of the most that was harmless.
OVER_HARMLESS_HEATING = 1.5
# Or once it has lasted this multiple of the longest that was harmless, and at least this long.
OVER_HARMLESS_SECONDS, LEAST_SECONDS = 2.0, 0.25

Ranges = dict[str, tuple[float, float]]


def view_ranges(videos: Sequence[VideoTracks]) -> Ranges:
    """The range of each measure of `View`, without each video's rare frames."""
    ends = {n: [video.frames[n].quantile([0.02, 0.98]) for video in videos] for n in View._fields}
    return {name: (float(np.min(values)), float(np.max(values))) for name, values in ends.items()}


def heating_limits(harmless: pd.DataFrame) -> dict[str, float]:
    """The model card's entries, from each harmless track's highest `heating` and `heated`."""
    highest = harmless[["heating", "heated"]].to_numpy(float).max(axis=0, initial=0)
    heating, heated = highest.tolist()
    return {
        "heating_limit": max(SUSPECT_HEATING, OVER_HARMLESS_HEATING * heating),
        "heated_limit": max(LEAST_SECONDS, OVER_HARMLESS_SECONDS * heated),
    }


class Familiarity:
    """Follows one video, given the training's `ranges` and any `limit` and `seconds` of heating.

    Without ranges, every view is familiar.
    """

    def __init__(self, ranges: Ranges, limit: float | None, seconds: float | None) -> None:
        self._ranges, self._familiar_limit = ranges, limit or np.inf
        self.heated_limit = seconds or np.inf
        self._recent: deque[list[str]] = deque(maxlen=FRAMES_REMEMBERED)
        self.is_unfamiliar = False

    @classmethod
    def without_model(cls) -> Familiarity:
        return cls({}, SUSPECT_HEATING, None)

    @property
    def heating_limit(self) -> float:
        return SUSPECT_HEATING if self.is_unfamiliar else self._familiar_limit

    @property
    def differences(self) -> str | None:
        """How an unfamiliar view differs, such as `more texture`."""
        most = max(self._recent, key=len)
        return " and ".join(most) if self.is_unfamiliar else None

    def update(self, view: View) -> None:
        self._recent.append(
            [
                f"{'more' if value > high else 'less'} {name}"
                for name, (low, high) in self._ranges.items()
                if not low / MARGIN <= (value := getattr(view, name)) <= high * MARGIN
            ]
        )
        self.is_unfamiliar = 2 * sum(map(bool, self._recent)) > FRAMES_REMEMBERED


def follow_familiarity(video: VideoTracks, familiarity: Familiarity) -> pd.DataFrame:
    """For each frame, whether it is `unfamiliar`, the `differences` and the limits of heating."""
    rows = []
    for view in video.frames[list(View._fields)].itertuples(index=False):
        familiarity.update(view)
        rows.append((familiarity.is_unfamiliar, familiarity.differences, familiarity.heating_limit))
    columns = zip(
        ("unfamiliar", "differences", "heating_limit"), zip(*rows, strict=True), strict=True
    )
    return video.frames[[]].assign(**dict(columns), heated_limit=familiarity.heated_limit)
