"""A few numbers that tell one kind of scene from another."""

from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.tracking.light import quantiles


class View(NamedTuple):
    """What kind of scene a frame shows. Each measure is 1 in a plain, steady one.

    `contrast` is the range of its broad light and `texture` the usual height of its fine detail,
    each over the pixels' noise. `turbulence` is how much more its liveliest parts vary in time.
    """

    contrast: float = 1.0
    texture: float = 1.0
    turbulence: float = 1.0

    @classmethod
    def of(cls, broad: np.ndarray, detail: np.ndarray, variation: np.ndarray, noise: float) -> View:
        """Measure a view from each block's `broad` light, the height of its `detail`, and its
        `variation`: its deviation in time over the least of any block.
        """
        return cls(
            contrast=1 + float(np.ptp(quantiles(broad, 0.05, 0.95))) / noise,
            texture=1 + 3 * quantiles(detail, 0.75)[0] / noise,
            turbulence=quantiles(variation, 0.9)[0],
        )
