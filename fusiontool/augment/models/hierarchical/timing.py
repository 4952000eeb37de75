"""The marks that bound a shot's phases, and new marks for a sample. All times are in grid steps."""

from typing import NamedTuple

import numpy as np

from fusiontool.augment.models.hierarchical.traits import softly_limited

# docs/hierarchical.md gives the reason for each of these.
KNOTS, KNOTS_AFTER_TURN = 16, 3
JITTER = 0.08
MOST_STRETCH, MOST_LEAD_STRETCH = 0.2, 0.6

# Shares of the time before the ending. The usual one spreads the knots evenly, without an onset.
USUAL_TURN = 1 - KNOTS_AFTER_TURN / (KNOTS - 1)
EARLIEST_TURN = 0.2


class Marks(NamedTuple):
    """Five times of each member, in their order.

    The `turn` is the onset of the precursor, or a late time in a shot that has none. The `middle`
    is halfway to it. From the `ending` to the `last` step nothing is stretched, since a quench
    takes no longer after a slow precursor.
    """

    first: np.ndarray
    middle: np.ndarray
    turn: np.ndarray
    ending: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, spans: np.ndarray, onsets: np.ndarray, fine_starts: np.ndarray) -> Marks:
        """Place the marks. The ending holds the last step and the fine rows."""
        # `onsets` and `fine_starts` are NaN for shots that have none.
        first, last = spans.T.astype(float)
        ending = last - np.minimum(np.fmax(np.ceil(last - fine_starts), 1), (last - first) // 2)
        body = ending - first
        share = np.nan_to_num((onsets - first) / body, nan=USUAL_TURN)
        turn = first + body * share.clip(EARLIEST_TURN, 1 - 0.5 / np.maximum(body, 2))
        return cls(first, (first + turn) / 2, turn, ending, last)

    def select(self, members: np.ndarray) -> Marks:
        return Marks(*(mark[members] for mark in self))

    @property
    def knots(self) -> np.ndarray:
        """The times (member, knot) at which shots are compared, evenly either side of the turn."""
        usual = self.first + USUAL_TURN * (self.last - self.first)
        # Knots closer than a step would take a quench for the shape of the precursor.
        turn = np.minimum(self.turn, np.maximum(self.last - KNOTS_AFTER_TURN, usual))
        before = np.linspace(self.first, turn, KNOTS - KNOTS_AFTER_TURN, axis=1)
        after = np.linspace(turn, self.last, KNOTS_AFTER_TURN + 1, axis=1)[:, 1:]
        return np.hstack([before, after])


def draw_marks(
    rng: np.random.Generator,
    shots: Marks,
    donors: np.ndarray,
    changes: np.ndarray,
    has_onset: np.ndarray,
    keeps_start: bool,
    wished: np.ndarray | None = None,
) -> Marks:
    """The marks of samples whose log length and log lead differ from their donors' by `changes`.

    A sample stays within the shots' lengths and their grid. It keeps its donor's first step if
    `keeps_start`, and else its last. Lengths that are `wished` for go before those drawn.
    """
    own, lengths = shots.select(donors), shots.last - shots.first
    body, length = own.ending - own.first, lengths[donors]
    wanted = body * np.expm1(softly_limited(changes[:, 0], MOST_STRETCH))
    free = shots.last.max() - own.first if keeps_start else own.last - shots.first.min()
    room = np.where(wanted > 0, np.minimum(free, lengths.max()) - length, length - lengths.min())
    # Several shots of the greatest length were cut by a window, and their samples fill it too.
    is_cut = (length == lengths.max()) & (np.sum(lengths == lengths.max()) > 1)
    extra = np.rint(softly_limited(wanted, room * ~is_cut))
    if wished is not None:
        extra = np.maximum(np.rint(np.minimum(wished, free)) - length, np.minimum(2 - body, 0))
    first = own.first if keeps_start else own.first - extra
    ending = first + body + extra

    turn_jitter, middle_jitter = JITTER * rng.standard_normal((2, len(donors))).clip(-2.5, 2.5)
    lead_change = softly_limited(changes[:, 1] - np.log1p(extra / body), MOST_LEAD_STRETCH)
    lead_over_rest = (own.ending - own.turn) / (own.turn - own.first)
    lead_over_rest *= np.exp(np.where(has_onset[donors], lead_change, turn_jitter))
    rest = (ending - first) / (1 + lead_over_rest)
    # A ramp-up follows a programme, so the first half takes only half of its share of a stretch.
    middle = first + (rest + own.turn - own.first) / 4 * (1 + middle_jitter)
    return Marks(first, middle, first + rest, ending, ending + own.last - own.ending)


def moved(times: np.ndarray, own: Marks, new: Marks, places: np.ndarray) -> np.ndarray:
    """When each sample reaches its donor's `times` (sample,), given its `places` in that donor."""
    # A sample shows the donor's nearest step.
    within = new.first + np.sum(places < np.ceil(times - 1e-3)[:, None] - 0.5, axis=1)
    outside = times + np.where(times <= own.first, new.first - own.first, new.last - own.last)
    return np.where((times > own.first) & (times < own.ending), within, outside)
