"""Check that time is the first axis of a stack that does not say so."""

import h5py
import numpy as np

from fusiontool.hotspot.video.video import SMALLEST_SIDE
from fusiontool.runtime.errors import InputError

MOST_VALUES_PROBED, PLACES_PROBED, CHUNKS_PROBED, ROWS_PROBED = 2**23, 24, 8, 32
# The time axis is in doubt if detail correlates this much more along the last axis than the first.
DOUBTFUL_CORRELATION = 0.1

type Frames = h5py.Dataset | np.ndarray


def require_time_first(path: object, stack: Frames, chunks: tuple[int, ...] | None) -> None:
    """Refuse a stack whose shape or pictures suggest that time is its last axis."""
    first, middle, last = stack.shape
    is_oddly_tall = first <= middle < 2 * first and middle > 2 * last
    if first >= SMALLEST_SIDE and (is_oddly_tall or _persists_along_last_axis(stack, chunks)):
        raise InputError(
            f"{path} may hold {first} frames of {last} x {middle} pixels or "
            f"{last} frames of {middle} x {first}. Set video.time_axis to first or last."
        )


def _persists_along_last_axis(dataset: Frames, chunks: tuple[int, ...] | None) -> bool:
    """Whether fine detail correlates more along the last axis than along the first."""
    # A wall, its spots and the sensor's flaws stay from frame to frame, but not across a frame.
    if min(dataset.shape) < 4:
        return False
    is_small = dataset.size <= MOST_VALUES_PROBED
    steps = [1 if is_small else max(n // PLACES_PROBED, 1) for n in dataset.shape]
    bands = [slice(None)]
    if chunks and max(steps) > 1:
        # Each chunk that a probe touches is decompressed whole.
        steps[0] = max(dataset.shape[0] // CHUNKS_PROBED, 1)
        rows, height = dataset.shape[1], max(chunks[1], ROWS_PROBED)
        tops = {int(share * rows) // height * height for share in (0.3, 0.5, 0.7)}
        bands = [slice(top, top + height) for top in sorted(tops)]
    probes = (dataset[:: steps[0], band, :: steps[2]].astype(np.float32) for band in bands)
    # The middle axis is space either way, and differences along it are free of the overall light.
    differences = [np.diff(np.nan_to_num(p, posinf=0, neginf=0), axis=1) for p in probes]
    detail = np.concatenate(differences, axis=1, dtype=float)
    first, _, last = (size // 4 for size in detail.shape)
    along_first = np.mean(detail[first:] * detail[:-first])
    along_last = np.mean(detail[..., last:] * detail[..., :-last])
    return bool(along_last - along_first > DOUBTFUL_CORRELATION * np.mean(detail**2))
