"""How the light of a whole view changes: with flicker and gain steps, or as the plasma evolves."""

import statistics
from collections import deque
from math import exp, log
from typing import NamedTuple

import numpy as np

from fusiontool.runtime.jit import compiled
from fusiontool.runtime.ranks import at_rank, median

# In e-foldings per frame. A larger step of the light is an ELM or a change of gain.
LARGEST_FLICKER = 0.15
# What lasts longer is neither an ELM (edge-localised mode) nor a faulty frame.
LONGEST_ELM_SECONDS, LONGEST_ELM_FRAMES = 0.12, 6
# The mismatch is the share by which the lit parts of a view differ from the reference. Above this
# much the plasma is evolving.
EVOLVING_MISMATCH, MOST_HELD_MISMATCH = 0.04, 0.1
# The mismatch is held while the light's pattern differs from that of a while ago by this share, and
# then fades. A reference that keeps up with the plasma would not show that it still evolves.
DRIFTING, PATTERN_SECONDS, CALMING_SECONDS = 0.01, 0.5, 0.5
# Mere turbulence makes two frames differ by up to this multiple of the mismatch.
OVER_TURBULENCE = 2.0
# In e-foldings. A reference that is this far from the present light is brought up to it.
MOST_LASTING_GAIN = 0.3
FLICKER_FRAMES, SAMPLED_BLOCKS = 64, 1000


class Light(NamedTuple):
    """A frame's light: `gain` times the reference, whose dark level is `black`, plus `offset`."""

    gain: float = 1.0
    offset: float = 0.0
    black: float = 0.0

    @property
    def black_in_frame(self) -> float:
        return self.gain * self.black + self.offset


class Plasma:
    """Follows a view's `light` from frame to frame. `step` is its latest change in e-foldings."""

    def __init__(self) -> None:
        self.light, self.step, self.mismatch = Light(), 0.0, 0.0
        self._recent: deque[tuple[float, float]] = deque()
        self._steps: deque[float] = deque(maxlen=FLICKER_FRAMES)
        self._patterns: deque[np.ndarray] = deque(maxlen=2)
        self._held_mismatch, self._pattern_age = 0.0, np.inf

    @property
    def is_evolving(self) -> bool:
        return self._held_mismatch > EVOLVING_MISMATCH

    @property
    def has_left_reference(self) -> bool:
        return min((gain for gain, _ in self._recent), default=0) > MOST_LASTING_GAIN

    @property
    def flicker(self) -> float:
        """The usual size of a step."""
        return statistics.median(self._steps)

    def rebase(self) -> None:
        """Restart the gain from 1, after the reference was brought up to the present light."""
        self.light = Light(black=self.light.black_in_frame)
        self._recent[-1] = (0.0, self._recent[-1][1])

    def update(
        self, light: Light, blocks: np.ndarray, excess: np.ndarray, noise: float, seconds: float
    ) -> None:
        """Take a frame's `light`, its `blocks`' means, and their `excess` over the reference."""
        lit = blocks - excess - np.float32(light.black_in_frame)
        mismatch = measure_mismatch(excess, lit, noise)
        self.step, self.light = log(light.gain / self.light.gain), light
        self._steps.append(abs(self.step))
        self._recent.append((abs(log(light.gain)), mismatch))
        while len(self._recent) > max(LONGEST_ELM_SECONDS / seconds, LONGEST_ELM_FRAMES):
            self._recent.popleft()
        if self._drift(blocks, noise, seconds) < max(DRIFTING, OVER_TURBULENCE * mismatch):
            self._held_mismatch *= exp(-seconds / CALMING_SECONDS)
        lasting = min(min(each for _, each in self._recent), MOST_HELD_MISMATCH)
        self._held_mismatch = max(self._held_mismatch, lasting)
        self.mismatch = max(mismatch, self._held_mismatch)

    def _drift(self, blocks: np.ndarray, noise: float, seconds: float) -> float:
        now = blocks.ravel()[:: max(blocks.size // SAMPLED_BLOCKS, 1) | 1]
        self._pattern_age += seconds
        if self._pattern_age >= PATTERN_SECONDS:
            self._patterns.append(now.copy())
            self._pattern_age = 0.0
        is_needed = self._held_mismatch > DRIFTING / 2
        return _pattern_drift(now, self._patterns[0], noise) if is_needed else 0.0


def quantiles(blocks: np.ndarray, *shares: float) -> list[float]:
    """Approximate quantiles from a sample of the blocks, several times as fast as NumPy's."""
    ranked = np.sort(blocks.ravel()[:: max(blocks.size // SAMPLED_BLOCKS, 1) | 1])
    return [float(ranked[int(share * len(ranked))]) for share in shares]


@compiled
def _pattern_drift(now: np.ndarray, earlier: np.ndarray, noise: float) -> float:
    """The mismatch between two sets of block means, once gain and offset are fitted."""
    # `earlier` is predicted from `now`, since a dark start would predict nothing.
    order = np.argsort(now)
    gain, offset, black = fit_light(now[order], earlier[order], noise)
    return measure_mismatch(earlier - gain * now - offset, gain * (now - black), noise)


@compiled
def fit_light(reference: np.ndarray, now: np.ndarray, noise: float) -> tuple[float, float, float]:
    """Fit the fields of `Light` by Tukey's resistant line through bins sorted by `reference`.

    Least squares would hang on the brightest structure, and take its heating for more light. A
    plain wall says little about the slope, so there the gain tends to the ratio of the levels.
    """
    third = len(reference) // 3
    black, bright = median(reference[:third]), median(reference[-third:])
    level, contrast, damping = median(reference), bright - black, (10 * noise) ** 2 + 1e-30
    ratio = median(now) / level if level > 10 * noise else 1.0
    gain = ratio
    for _ in range(2):
        rest = now - gain * reference
        tilt = _clipped_median(rest[-third:]) - _clipped_median(rest[:third])
        gain += (tilt * contrast + (ratio - gain) * damping) / (contrast**2 + damping)
    gain = min(max(gain, 0.05), 20.0)
    return gain, _clipped_median(now - gain * reference), black


@compiled
def _clipped_median(values: np.ndarray) -> float:
    """The median without the values far above the rest, which a large hot area would give."""
    middle, low = at_rank(values, len(values) // 2), at_rank(values, len(values) // 6)
    return at_rank(values, int(np.sum(values <= middle + 2.5 * (middle - low))) // 2)


@compiled
def measure_mismatch(excess: np.ndarray, lit: np.ndarray, noise: float) -> float:
    """The lit blocks' median |`excess`| as a share of `lit`, the reference's light over black.

    It leaves out the blocks that brightened most, or a hot area could raise it and thereby hide.
    """
    stride = max(excess.size // SAMPLED_BLOCKS, 1) | 1
    excess, lit = excess.ravel()[::stride], lit.ravel()[::stride]
    is_lit = lit >= at_rank(lit, 3 * len(lit) // 5)
    misfit = np.maximum(np.abs(excess[is_lit]) - noise / 2, 0)
    shares = misfit / (np.maximum(lit[is_lit], 0) + 10 * noise)
    return median(shares[(excess[is_lit] < 0) | (shares <= 2.5 * median(shares))])
