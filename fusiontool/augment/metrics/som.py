"""Clustering by a self-organising map with DTW as its distance (section 3.8)."""

import numpy as np
from minisom import MiniSom

from fusiontool.augment.metrics.dtw import dtw_matrix

ITERATIONS = 300


class DtwMap:
    """A square map of `series` (member, time, signal). Nodes are labelled by majority vote."""

    def __init__(self, series: np.ndarray, labels: np.ndarray, seed: int) -> None:
        self._shape = series.shape[1:]
        self._classes = labels.max() + 1
        side = int(np.ceil(np.sqrt(2 * self._classes)))
        som = MiniSom(
            side,
            side,
            series[0].size,
            sigma=0.7,
            activation_distance=lambda x, nodes: self._distances(x, nodes).reshape(side, side),
            random_seed=seed,
        )
        rows = series.reshape(len(series), -1)
        som.random_weights_init(rows)
        som.train(rows, ITERATIONS, random_order=True)
        nodes = som.get_weights().reshape(side * side, -1)
        votes = np.zeros((len(nodes), self._classes))
        np.add.at(votes, (self._distances(nodes, series).argmin(axis=0), labels), 1)
        is_used = votes.any(axis=1)
        self.nodes, self.node_labels = nodes[is_used], votes[is_used].argmax(axis=1)

    def predict(self, series: np.ndarray) -> np.ndarray:
        return self.node_labels[self._distances(self.nodes, series).argmin(axis=0)]

    def f1(self, series: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each label's F1 score."""
        predicted = self.predict(series)
        true_positives, predictions, support = (
            np.bincount(values, minlength=self._classes)
            for values in (labels[predicted == labels], predicted, labels)
        )
        return 2 * true_positives / (predictions + support)

    def _distances(self, few: np.ndarray, many: np.ndarray) -> np.ndarray:
        """DTW distances over all signals: each is warped by itself, and the squares add up."""
        few, many = (np.moveaxis(s.reshape(-1, *self._shape), 2, 0) for s in (few, many))
        return np.sqrt(np.sum([dtw_matrix(*pair) ** 2 for pair in zip(few, many, strict=True)], 0))
