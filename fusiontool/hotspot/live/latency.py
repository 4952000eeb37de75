"""Quantiles of the time per frame, in constant memory."""

import numpy as np

# From 10 µs to 1000 s, in steps of 1%.
EDGES = np.geomspace(1e-5, 1e3, 1852)


class Latencies:
    def __init__(self) -> None:
        self._counts = np.zeros(len(EDGES), int)
        self._longest = 0.0

    @property
    def count(self) -> int:
        return int(self._counts.sum())

    def add(self, seconds: float | np.ndarray) -> None:
        np.add.at(self._counts, EDGES[:-1].searchsorted(seconds), 1)
        self._longest = max(self._longest, float(np.max(seconds)))

    def summary(self) -> dict[str, float | None]:
        """The median, 99th percentile and maximum in milliseconds, rounded up by at most 1%."""
        shares = {"frame_ms_median": 0.5, "frame_ms_p99": 0.99, "frame_ms_max": 1.0}
        seen = self._counts.cumsum()
        if not seen[-1]:
            return dict.fromkeys(shares)
        edges = EDGES[seen.searchsorted(seen[-1] * np.array(list(shares.values())))]
        milliseconds = (1e3 * np.minimum(edges, self._longest)).round(3)
        return dict(zip(shares, milliseconds.tolist(), strict=True))
