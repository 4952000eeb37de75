"""Compare the stored samples with the whole training shots, as a physicist would by eye."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fusiontool.augment.evaluation.impossible import Violation, negative_fine_rows, violations
from fusiontool.augment.evaluation.scores import Concern, Score, Scores, concern
from fusiontool.augment.metrics.wasserstein import wasserstein
from fusiontool.augment.metrics.whole import (
    deepest_dips,
    kolmogorov_smirnov,
    largest_jumps,
    rank_correlations,
    roughness,
)
from fusiontool.augment.models.constraints import Bounds
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.hierarchical.gaps import unmeasured_shares
from fusiontool.augment.models.rules import Rules
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass, from_starts, spans_of
from fusiontool.runtime.seeds import random_stream

# Beyond the first of each pair the verdict is `take care`, and beyond the second `do not trust`.
LENGTH_LIMITS = (0.2, 0.35)
CORRELATION_LIMITS = (0.1, 0.25)
ROUGHNESS_LIMITS = (1.6, 2.5)
IMPOSSIBLE_LIMITS = (0.01, 0.05)
JUMP_LIMITS = (0.05, 0.15)
END_LIMITS = (0.15, 0.3)
LABEL_LIMITS = (0.15, 0.3)
# A jump or a dip is new if it is this many times any shot's, plus a share of the signal's range.
# Few shots seldom show the largest, so they get a little more.
NEW_IN_LARGEST, NEW_IN_RANGES = 2, 0.05
# Smaller differences go unnoticed. These are shares of the usual length and of a signal's range.
VISIBLE_LENGTH, VISIBLE_ROUGHNESS = 0.02, 1e-3
FEWEST_SAMPLES = 20
MOST_VALUES = 3_000_000


class Checked(NamedTuple):
    scores: Scores
    concerns: list[Concern]


def check(
    shots: ShotClass,
    modelled: ShotClass,
    samples: Samples,
    bounds: Bounds,
    seed: int,
    lenders: Sequence[ShotClass] = (),
) -> Checked:
    """Check `samples` against `shots`. They lie on the grid of `modelled`, which may be shorter.

    What the shots of the `lenders` do is neither impossible nor new. In correlations, roughness
    and first values, the samples may lie anywhere between them and the class's own shots.
    """
    time, fine, seen = modelled.time, modelled.fine.values, [shots, *lenders]
    rules = Rules.of_several(*(each.clean for each in seen))
    real = from_starts(*(each.mended for each in seen))
    every = list(violations(samples.values, real, rules, shots.signals, bounds))
    every += negative_fine_rows(samples.fine_values, real, fine, shots.signals)
    samples = samples.first(max(MOST_VALUES // samples.values[0].size, 5 * FEWEST_SAMPLES))
    values = np.where(np.isinf(samples.values), np.nan, samples.values)
    # An allowance for the sampling error of a share or a correlation, if there are few samples.
    chance = max(len(values) ** -0.5 - 0.1, 0)
    jumps = list(_new_jumps(real, shots.signals, rules, values))
    found = {
        "length_distance": _lengths(shots, values, chance),
        "rank_correlation_error": _correlations(seen, values, chance, seed),
        "roughness_ratio": _roughness(seen, values),
        "end_error": _ends(seen, rules, values),
        "impossible_values": _share(every, IMPOSSIBLE_LIMITS, "which no shot has"),
        "new_jumps": _share(jumps, JUMP_LIMITS, "far more than in any shot"),
        "label_error": _labels(shots, time[spans_of(values)[:, 1]], samples.disruptions, chance),
    }
    concerns = [each for _, some in found.values() for each in some]
    if len(values) < FEWEST_SAMPLES:
        concerns.append(Concern(1, f"{len(values)} samples are too few to check well."))
    for signal, share in unmeasured_shares(shots).items() if len(time) >= len(shots.time) else ():
        text = f"No shot has '{signal}' for {share:.0%} of the time"
        concerns.append(Concern(1, f"{text}, so its values there are made up."))
    return Checked({name: score for name, (score, _) in found.items()}, concerns)


Finding = tuple[Score, list[Concern]]


def _lengths(shots: ShotClass, values: np.ndarray, chance: float) -> Finding:
    real, drawn = (np.diff(spans)[:, 0] * shots.step for spans in (shots.spans, spans_of(values)))
    distance = kolmogorov_smirnov(real, drawn)
    text = (
        f"The samples last {drawn.min():.4g} to {drawn.max():.4g} s and the shots {real.min():.4g} "
        f"to {real.max():.4g} s, with a Kolmogorov-Smirnov distance of {distance:.2f}."
    )
    is_visible = wasserstein(real, drawn) > VISIBLE_LENGTH * np.median(real)
    # Even a perfect continuous distribution is 1/2n away from the lengths of n shots.
    excess = is_visible * (distance - 0.5 / len(real) - chance)
    return Score.single(distance), concern(excess, LENGTH_LIMITS, text)


def _nearest(drawn: np.ndarray, real: Sequence[np.ndarray]) -> np.ndarray:
    """The figures nearest to `drawn` among those between the classes' `real` ones."""
    return np.nan_to_num(drawn).clip(np.fmin.reduce(real), np.fmax.reduce(real))


def _correlations(seen: list[ShotClass], values: np.ndarray, chance: float, seed: int) -> Finding:
    found = [rank_correlations(each.mended, random_stream(seed, "ranks")) for each in seen]
    drawn, _ = rank_correlations(values, random_stream(seed, "ranks"))
    shots, real, (_, uncertainty) = seen[0], _nearest(drawn, [f.values for f in found]), found[0]
    errors = np.abs(np.nan_to_num(drawn) - real)
    np.fill_diagonal(errors, np.nan)
    if np.isnan(errors).all():
        return Score(reason="it needs two signals that vary"), []

    def described(pair: int) -> str:
        first, second = divmod(pair, len(errors))
        return (
            f"'{shots.signals[first]}' and '{shots.signals[second]}' have a rank correlation of "
            f"{np.nan_to_num(drawn.flat[pair]):.2f} in the samples and {real.flat[pair]:.2f} in "
            "the shots"
        )

    excess, worst = errors - 2 * uncertainty - chance, int(np.nanargmax(errors))
    text = f"{described(int(np.nanargmax(excess)))}."
    score = Score.single(errors.flat[worst], described(worst))
    return score, concern(np.nanmax(excess), CORRELATION_LIMITS, text)


def _roughness(seen: list[ShotClass], values: np.ndarray) -> Finding:
    shots, drawn = seen[0], roughness(values)
    least = VISIBLE_ROUGHNESS * Scaling.of(shots.mended).span + 1e-300
    ratios = (drawn + least) / (_nearest(drawn, [roughness(s.mended) for s in seen]) + least)
    if np.isnan(ratios).all():
        return Score(reason="the series are too short"), []
    worst = int(np.nanargmax(np.abs(np.log(ratios))))
    text = f"'{shots.signals[worst]}' is {ratios[worst]:.2g} times as rough as in the shots."
    return Score(ratios), concern(max(ratios[worst], 1 / ratios[worst]), ROUGHNESS_LIMITS, text)


def _one_direction(series: np.ndarray, rules: Rules) -> np.ndarray:
    """Flip each one-sided signal to positive, or a reversed current would look like a deep dip."""
    return series * rules.signs(series)


def _new_jumps(
    shots: np.ndarray, signals: Sequence[str], rules: Rules, values: np.ndarray
) -> Iterator[Violation]:
    drawn, real = _one_direction(values, rules), _one_direction(shots, rules)
    factor, margin = NEW_IN_LARGEST + 4 / len(real), NEW_IN_RANGES * Scaling.of(real).span
    for what, measure in (("jumping", largest_jumps), ("falling and rising again", deepest_dips)):
        limits = factor * measure(real).max(axis=0) + margin
        is_new = measure(drawn) > limits * (1 + 1e-6)
        for index, name in enumerate(signals):
            yield f"have '{name}' {what}", is_new[:, index]


def _ends(seen: list[ShotClass], rules: Rules, values: np.ndarray) -> Finding:
    """Compare the signals' means at the first and at the last step, as shares of their ranges."""

    def means(series: np.ndarray) -> np.ndarray:
        ends = series[np.arange(len(series)), spans_of(series).T]
        counts = np.isfinite(ends).sum(axis=1)
        return np.nansum(ends, axis=1) / np.where(counts, counts, np.nan)

    shots, real = seen[0], [_one_direction(each.mended, rules) for each in seen]
    drawn, span = means(_one_direction(values, rules)), Scaling.of(from_starts(*real)).span
    wanted = _nearest(drawn[0], [means(each)[0] for each in real]), means(real[0])[1]
    errors = np.nan_to_num(np.abs(drawn - wanted) / np.where(span, span, np.inf))
    end, signal = np.unravel_index(errors.argmax(), errors.shape)
    where, name = ("start", "end")[end], shots.signals[signal]
    text = f"At their {where}, '{name}' lies {errors.max():.0%} of its range from the shots'."
    return Score(errors.max(axis=0)), concern(errors.max(), END_LIMITS, text)


def _share(found: list[Violation], limits: tuple[float, float], ending: str) -> Finding:
    """Score the share of samples with any violation, and judge each kind by its own share."""
    shares = sorted(((is_found.mean(), what) for what, is_found in found), reverse=True)
    texts = [(share, f"{share:.0%} of the samples {what}") for share, what in shares[:3]]
    concerns = [
        each for share, text in texts for each in concern(share, limits, f"{text}, {ending}.")
    ]
    overall = np.any([is_found for _, is_found in found], axis=0).mean()
    return Score.single(overall, texts[0][1] if overall >= 0.005 else ""), concerns


def _labels(shots: ShotClass, ends: np.ndarray, disruptions: np.ndarray, chance: float) -> Finding:
    """Score the disruption times: each must follow its sample's end by a delay that shots show."""
    delays, drawn = shots.disruptions - shots.time[shots.spans[:, 1]], disruptions - ends
    real_share, slack = np.isfinite(delays).mean(), 2.5 * shots.step
    earliest, latest = np.fmin.reduce(delays) - slack, np.fmax.reduce(delays) + slack
    is_right = (drawn >= earliest) & (drawn <= latest)
    error = max(abs(is_right.mean() - real_share), np.mean(np.isfinite(drawn) & ~is_right))
    text = (
        f"{real_share:.0%} of the shots disrupt, but {np.isfinite(drawn).mean():.0%} of the "
        f"samples have a time_until_disrupt, and {is_right.mean():.0%} one that fits their end."
    )
    is_lost = real_share * len(drawn) >= 3 and not is_right.any()
    return Score.single(error), concern(np.inf if is_lost else error - chance, LABEL_LIMITS, text)
