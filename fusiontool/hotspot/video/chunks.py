"""Decompress a dataset's chunks on several threads. HDF5 itself does one at a time."""

from concurrent.futures import Executor
from contextlib import suppress
from itertools import product
from math import prod

import cv2
import h5py
import imagecodecs
import numpy as np

from fusiontool.runtime.hdf5 import has_plain_type

SHUFFLE = h5py.h5z.FILTER_SHUFFLE
# By HDF5's number for the filter. These release the GIL.
DECODERS = {
    h5py.h5z.FILTER_DEFLATE: "deflate_decode",
    h5py.h5z.FILTER_LZF: "lzf_decode",
    32001: "blosc_decode",
    32004: "lz4h5_decode",
    32015: "zstd_decode",
}
# Below this size, Python's time per chunk outweighs the gain.
SMALLEST_CHUNK_BYTES = 8192


class ChunkReader:
    def __init__(self, dataset: h5py.Dataset, decoder: str, is_shuffled: bool) -> None:
        self._dataset, self._chunk, self._type = dataset, dataset.chunks, dataset.dtype
        self._codec, self._is_shuffled = getattr(imagecodecs, decoder), is_shuffled

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> ChunkReader | None:
        """Return a reader for the dataset, or None if decoding is better left to HDF5."""
        pipeline = dataset.id.get_create_plist()
        filters = [pipeline.get_filter(index)[0] for index in range(pipeline.get_nfilters())]
        codecs = filters[1:] if filters[:1] == [SHUFFLE] else filters
        if len(codecs) != 1 or codecs[0] not in DECODERS:
            return None
        is_large = prod(dataset.chunks) * dataset.dtype.itemsize >= SMALLEST_CHUNK_BYTES
        is_plain, is_shuffled = has_plain_type(dataset), codecs != filters
        return cls(dataset, DECODERS[codecs[0]], is_shuffled) if is_large and is_plain else None

    def read(self, target: np.ndarray, origin: tuple[int, ...], pool: Executor) -> None:
        """Fill `target`, whose first element is the dataset's at `origin`."""

        def copy(corner: tuple[int, ...]) -> None:
            overlaps = map(_overlap, corner, self._chunk, origin, target.shape, strict=True)
            source, destination = zip(*overlaps, strict=True)
            place = target[destination]
            is_whole = (place.shape, place.dtype) == (self._chunk, self._type)
            if is_whole and place.flags.c_contiguous:
                self._decode(corner, place)
            else:
                self._decode(corner, values := np.empty(self._chunk, self._type))
                place[...] = values[source]

        spans = zip(origin, target.shape, self._chunk, strict=True)
        list(pool.map(copy, product(*(range(a - a % step, a + n, step) for a, n, step in spans))))

    def _decode(self, corner: tuple[int, ...], values: np.ndarray) -> None:
        raw = values.reshape(-1).view("u1")
        with suppress(OSError, RuntimeError, ValueError):
            skipped_filters, content = self._dataset.id.read_direct_chunk(corner)
            decoded = np.empty_like(raw) if self._is_shuffled else raw
            if not skipped_filters and len(self._codec(content, out=decoded)) == len(raw):
                if self._is_shuffled:
                    planes = decoded.reshape(values.itemsize, 1, -1)
                    cv2.merge(list(planes), raw.reshape(1, -1, values.itemsize))
                return
        # HDF5 fills a chunk that was never written, and says what is wrong with a damaged one.
        found = self._dataset[tuple(map(slice, corner, np.add(corner, self._chunk), strict=True))]
        values[tuple(map(slice, found.shape))] = found


def _overlap(first: int, first_size: int, second: int, second_size: int) -> tuple[slice, slice]:
    """Where two spans meet, counted from the start of each."""
    start, stop = max(first, second), min(first + first_size, second + second_size)
    return slice(start - first, stop - first), slice(start - second, stop - second)
