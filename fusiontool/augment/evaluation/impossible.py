"""Find the samples that break a rule which every training shot keeps."""

from collections.abc import Iterator, Sequence

import numpy as np

from fusiontool.augment.models.constraints import Bounds
from fusiontool.augment.models.rules import Rules

# All as shares of a signal's range.
ROUNDING = 1e-6
FAR_BEYOND = 1.5
NEGATIVE_AT_REST = 0.05
LEAST_SWITCH = 0.2

# A phrase for a broken rule, such as "have 'ip' below zero", and which samples break it.
Violation = tuple[str, np.ndarray]


def violations(
    samples: np.ndarray, shots: np.ndarray, rules: Rules, signals: Sequence[str], bounds: Bounds
) -> Iterator[Violation]:
    """Test each rule on `samples`. They and `shots` are (member, time, signal), padded with NaN."""
    has_data = np.isfinite(samples).any(axis=2)
    has_started = np.maximum.accumulate(has_data, axis=1)
    lasts = has_started & np.maximum.accumulate(has_data[:, ::-1], axis=1)[:, ::-1]
    yield "have no values at all", lasts.sum(axis=1) == 0
    for index, name in enumerate(signals):
        values = np.ascontiguousarray(samples[:, :, index])
        found = {
            "missing or infinite": lasts & ~np.isfinite(values),
            "outside model.bounds": (values < bounds.lower[index]) | (values > bounds.upper[index]),
            **dict(_of_one_signal(values, shots[:, :, index], rules, index)),
        }
        yield from ((f"have '{name}' {what}", where.any(axis=1)) for what, where in found.items())
    for top, bottom in rules.orders:
        drawn, real = (np.sum(s[:, :, top] < s[:, :, bottom], axis=1) for s in (samples, shots))
        yield f"have '{signals[bottom]}' above '{signals[top]}'", drawn > 2 * real.max()


def negative_fine_rows(
    drawn: np.ndarray, shots: np.ndarray, fine: np.ndarray, signals: Sequence[str]
) -> Iterator[Violation]:
    """Test only the sign of the fine rows, which may pass the extremes of the grid's averages."""
    for index, name in enumerate(signals):
        if not (shots[:, :, index] < 0).any() and not (fine[:, :, index] < 0).any():
            yield f"have '{name}' below zero in their last rows", (drawn[:, :, index] < 0).any(1)


def _of_one_signal(
    values: np.ndarray, real: np.ndarray, rules: Rules, index: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each rule of signal `index` as a phrase, and which of its `values` break it."""
    low, high = rules.lowest[index], rules.highest[index]
    span = high - low
    slack = ROUNDING * (span or abs(high))

    def outside(lower: float, upper: float) -> np.ndarray:
        return (values < lower) | (values > upper)

    if index in rules.levels:
        is_level = np.any([np.abs(values - each) <= slack for each in rules.levels[index]], axis=0)
        yield "between or beyond its few values", ~is_level & np.isfinite(values)
        return
    if circle := rules.circles.get(index):
        start, stop = min(low, circle.start), max(high, circle.start + circle.period)
        yield "outside its angle's range", outside(start - slack, stop + slack)
        return
    # A sensor at rest reads a little below zero, and more so at a higher gain.
    if rules.is_one_sided[index] and low >= -NEGATIVE_AT_REST * span:
        yield "below zero", values < min(3 * low, 0)
    if rules.is_one_sided[index] and high <= NEGATIVE_AT_REST * span:
        yield "above zero", values > max(3 * high, 0)
    if rules.is_floor[index]:
        yield f"below its floor of {low:.4g}", values < low - slack
    if rules.is_ceiling[index]:
        yield f"above its ceiling of {high:.4g}", values > high + slack
    yield "far beyond all shots' range", outside(low - FAR_BEYOND * span, high + FAR_BEYOND * span)
    if trend := rules.trend[index]:
        yield "falling" if trend > 0 else "rising", trend * np.diff(values, axis=1) < -slack
    sizes = np.abs(real[np.isfinite(real)])
    is_off = sizes < NEGATIVE_AT_REST * sizes.max()
    is_switched = rules.is_one_sided[index] and is_off.mean() > NEGATIVE_AT_REST
    if is_switched and (on := sizes[~is_off].min()) > LEAST_SWITCH * sizes.max():
        off = 3 * sizes[is_off].max() + on / 20
        yield "between off and on", (np.abs(values) > off) & (np.abs(values) < on / 2)
