"""Draw how a sample's traits differ from its donor's, from how the shots differ."""

import numpy as np

from fusiontool.augment.models.hierarchical.timing import KNOTS_AFTER_TURN
from fusiontool.augment.models.hierarchical.traits import Traits, softly_limited
from fusiontool.augment.shots.distance import rms_distances
from fusiontool.augment.statespace.kernels import matern

# docs/hierarchical.md gives the reason for each of these.
PEERS = 20
REACH_IN_SPREADS, SHOTS_TO_SHOW_GROUPS = 3.5, 6
PRECURSOR_SCATTER = 0.3
LARGEST_LOG_GAIN = 1.1
REACH_OF_LENGTHS = 0.4
SHAPE_LIMIT_IN_USUAL_CHANGES = 12
RENEWED_SHOTS, LEAST_RENEWED = 2, 0.1
UNSEEN_SHOTS = 6
LEAST_FREEDOM, LARGEST_SCALE = 3, 2.5
DRIFTING_SHARE, WEIGHTS_LENGTH_IN_KNOTS = 0.5, 7

# For a normal distribution, σ over the lower quartile of the distances between two draws.
SIGMA_PER_QUARTILE = 2.22
# In one normal group, the k-th distance is this many times the one before with a chance of 3⁻ᵏ.
LEAP = 3
MOST_SHOTS_COMPARED = 200
SHOTS_PER_BLOCK = 200


class Variation:
    """Each shot's deviation from the peers that resemble it, and random sums of those deviations.

    Shots of different `kinds` (shot,), numbered from 0, are never peers.
    """

    def __init__(self, traits: Traits, kinds: np.ndarray, order: int) -> None:
        self.traits, self.level_spread = traits, robust_spread(traits.levels)
        self._peers, self._is_peer = _find_peers(traits, kinds)
        changes = np.abs(np.diff(traits.shapes, axis=1))
        # A third of a shot is enough to show that one of its signals is held flat.
        usual = np.quantile(changes, 1 / 3, axis=1, keepdims=True)
        self._shape_limits = np.clip(SHAPE_LIMIT_IN_USUAL_CHANGES * usual, 1e-12, LARGEST_LOG_GAIN)
        self._couplings = _squared_correlations(traits.levels)
        blocks = map(self._deviations_of, _blocks(len(kinds)))
        self._deviations = Traits(*map(np.concatenate, zip(*blocks, strict=True)))
        self._path_root = _matern_root(order, traits.shapes.shape[1])

    @property
    def modes(self) -> np.ndarray:
        """Number the groups of shots that a gap in some signal's levels keeps apart."""
        groups, by_signal = [], np.nan_to_num(self.traits.levels.T, nan=-1e3)
        for levels, spread in zip(by_signal, self.level_spread, strict=True):
            ordered = np.sort(levels)
            tops = ordered[:-1][np.diff(ordered) > max(1.3 * REACH_IN_SPREADS * spread, 1e-9)]
            groups.append(np.searchsorted(tops, levels))
        return np.unique(np.transpose(groups), axis=0, return_inverse=True)[1].ravel()

    def draw(self, rng: np.random.Generator, donors: np.ndarray) -> Traits:
        """Draw how each sample's traits differ from those of its donor."""
        weights = self._weights(rng, self._is_peer[donors])
        timing, levels, shapes = (each[self._peers[donors]] for each in self._deviations)
        shapes = (weights[:, 1:, None] @ shapes.swapaxes(1, 2))[:, :, 0]
        timing, levels = ((weights[:, :1] @ each)[:, 0] for each in (timing, levels))
        levels = softly_limited(levels, LARGEST_LOG_GAIN)
        shapes = _limited(shapes, self._shape_limits[donors]) + self._precursor_changes(rng, donors)
        return Traits(timing, levels, shapes)

    def _precursor_changes(self, rng: np.random.Generator, donors: np.ndarray) -> np.ndarray:
        """Draw changes (sample, knot, signal) that deepen or soften each signal's precursor."""
        shapes, has_onset = self.traits.shapes[donors], np.isfinite(self.traits.timing[donors, 1])
        precursors = shapes - shapes[:, [-1 - KNOTS_AFTER_TURN]]
        precursors[:, :-KNOTS_AFTER_TURN] = precursors[~has_onset] = 0
        normals = rng.standard_normal((len(donors), 1, shapes.shape[2])).clip(-2, 2)
        return _limited(PRECURSOR_SCATTER * normals * precursors, LARGEST_LOG_GAIN)

    def _weights(self, rng: np.random.Generator, is_peer: np.ndarray) -> np.ndarray:
        """Draw the peers' weights (sample, 1 + knot, peer): one set for levels, one per knot."""
        # The first is a Student-t draw, and the others drift from it along the knots.
        (count, width), shots = is_peer.shape, len(self._peers)
        is_peer, peers = is_peer[:, None], is_peer.sum(axis=1)[:, None, None]
        normals = rng.standard_normal((count, 1 + len(self._path_root), width)) * is_peer
        paths = np.sqrt(DRIFTING_SHARE) * self._path_root @ normals[:, 1:]
        normals[:, 1:] = np.sqrt(1 - DRIFTING_SHARE) * normals[:, :1] + paths
        normals -= is_peer * normals.sum(axis=2, keepdims=True) / peers
        nu = max(shots - 1, LEAST_FREEDOM)
        scales = np.minimum(np.sqrt(nu / rng.chisquare(nu, (count, 1, 1))), LARGEST_SCALE)
        renewed = np.clip(RENEWED_SHOTS / shots, LEAST_RENEWED, 1)
        variance = 1 - (1 - renewed) ** 2 + UNSEEN_SHOTS / max(shots, LEAST_FREEDOM + 1)
        weights = scales * np.sqrt(variance / np.maximum(peers - 1, 1)) * normals
        # Each donor is its own first peer.
        weights[:, :, 0] -= renewed
        return weights

    def _jointly(self, nearness: np.ndarray, differences: np.ndarray) -> np.ndarray:
        """Lower a peer's `nearness` in each signal by its distance in the correlated signals.

        Otherwise q95 would move towards another plateau while the current stays on its own.
        """
        farness, joint = np.where(np.isnan(differences), 0, 1 - nearness), nearness
        for signal, coupling in enumerate(self._couplings):
            joint = np.minimum(joint, 1 - coupling * farness[:, :, [signal]])
        return joint

    def _deviations_of(self, shots: np.ndarray) -> Traits:
        """The mean difference of each of `shots` from its peers, weighted by their nearness."""
        timing, levels, shapes = (t[shots, None] - t[self._peers[shots]] for t in self.traits)
        is_peer = self._is_peer[shots, :, None]
        timing_reach = REACH_IN_SPREADS * robust_spread(self.traits.timing)
        widening = 1 + (SHOTS_TO_SHOW_GROUPS / len(self._peers)) ** 4
        level_reach = widening * REACH_IN_SPREADS * self.level_spread
        # Stretched to one length, a far shorter shot has its ramp-up beside another's flat-top.
        shape_weights = is_peer * _nearness(timing[:, :, :1], REACH_OF_LENGTHS)
        return Traits(
            _mean(timing, is_peer * _nearness(timing, timing_reach)),
            _mean(levels, is_peer * self._jointly(_nearness(levels, level_reach), levels)),
            _mean(_limited(shapes, self._shape_limits[shots, None]), shape_weights[..., None]),
        )


def robust_spread(values: np.ndarray) -> np.ndarray:
    """Estimate each column's σ from the closest quarter of its pairs (Rousseeuw and Croux's Qn).

    If the pairs' distances leap, the values fall into groups, and only the pairs below the leap
    count. NaN are left out.
    """
    spreads = np.zeros(values.shape[1])
    for index, column in enumerate(values.T):
        known = np.sort(column[np.isfinite(column)])
        known = known[:: max(len(known) // MOST_SHOTS_COMPARED, 1)]
        if len(known) > 1:
            smaller, larger = np.triu_indices(len(known), 1)
            distances, fewest = np.sort(known[larger] - known[smaller]), max(len(known) * 2 // 3, 3)
            previous = distances[fewest - 1 : -1]
            leaps = np.flatnonzero((distances[fewest:] > LEAP * previous) & (previous > 0))
            within = distances[: fewest + leaps[0]] if len(leaps) else distances
            spreads[index] = SIGMA_PER_QUARTILE * np.quantile(within, 0.25)
    return spreads


def _squared_correlations(values: np.ndarray) -> np.ndarray:
    """The squared correlation of each pair of columns. NaN count as the column's mean."""
    known = np.isfinite(values)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1))
    centred /= np.linalg.norm(centred, axis=0) + 1e-9
    return (centred.T @ centred) ** 2


def _nearness(differences: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """A weight that is 1 within `reach` and falls smoothly to 0 beyond it. It is 0 for NaN."""
    return np.nan_to_num(1 / (1 + (differences / np.maximum(reach, 1e-12)) ** 8))


def _mean(differences: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.nansum(weights * differences, axis=1) / np.maximum(weights.sum(axis=1), 1)


def _limited(shapes: np.ndarray, limits: np.ndarray | float) -> np.ndarray:
    """Scale each of `shapes` (..., knot, signal) down as a whole, to stay within `limits`."""
    return shapes / np.sqrt(1 + (np.abs(shapes).max(axis=-2, keepdims=True) / limits) ** 2)


def _blocks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // SHOTS_PER_BLOCK))


def _find_peers(traits: Traits, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each shot itself and then the most similar (shot, peer), and which of those are its kind."""
    courses = np.nan_to_num(traits.levels - np.fmax.reduce(traits.levels))[:, None] + traits.shapes
    lengths = np.broadcast_to(traits.timing[:, None, :1], (*courses.shape[:2], 1))
    points = np.concatenate([courses, lengths], axis=2)
    points -= points.mean(axis=0)
    points /= np.sqrt(np.mean(points**2, axis=(0, 1))) + 1e-9
    peers = []
    for block in _blocks(len(kinds)):
        is_same_kind = kinds[block, None] == kinds
        distances = np.where(is_same_kind, rms_distances(points[block], points), np.inf)
        distances[np.arange(len(block)), block] = -1
        # Rounding must not order equally distant shots.
        peers.append(np.argsort(distances.round(6), axis=1, kind="stable")[:, :PEERS])
    nearest = np.concatenate(peers)
    return nearest, kinds[nearest] == kinds[:, None]


def _matern_root(order: int, knots: int) -> np.ndarray:
    """The Cholesky factor of a Matérn covariance of variance 1 along the knots."""
    A, _, P0 = matern(order, WEIGHTS_LENGTH_IN_KNOTS, 1).dynamics
    by_lag = np.array([(np.linalg.matrix_power(A, k) @ P0)[0, 0] for k in range(knots)])
    return np.linalg.cholesky(by_lag[np.abs(np.subtract.outer(*[np.arange(knots)] * 2))])
