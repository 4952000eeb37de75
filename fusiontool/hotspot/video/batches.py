"""Stream a frame stack in bounded memory, in the way that suits its layout on disk."""

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import cycle

import cv2
import h5py
import numpy as np

from fusiontool.hotspot.video.chunks import ChunkReader
from fusiontool.runtime.hdf5 import has_plain_type

BATCH_BYTES = 32 * 2**20
# With time last and no chunks, each read passes over the whole file, so it takes more frames.
SLAB_BYTES = 256 * 2**20
BAND_BYTES = 32 * 2**20

NATIVE_TYPES = ("uint8", "uint16", "int16", "float32")


def usual_type(stored: np.dtype) -> np.dtype:
    """The type in which frames are handed out: their own if it is a usual one, else float32."""
    native = stored.newbyteorder("=")
    return native if native.name in NATIVE_TYPES else np.dtype("float32")


def buffers(
    length: int, shape: tuple[int, int], dtype: np.dtype, stride: int = 1
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each batch's first frame and an array for it. Two arrays take turns."""
    frame_bytes = shape[0] * shape[1] * dtype.itemsize
    frames = min(max(BATCH_BYTES // frame_bytes // stride, 1) * stride, length)
    turns = cycle(np.empty((2, frames, *shape), dtype))
    return ((start, next(turns)[: length - start]) for start in range(0, length, frames))


def read_batches(
    dataset: h5py.Dataset, time_last: bool, pool: Executor, length: int
) -> Iterator[np.ndarray]:
    """Yield the first `length` frames in consecutive batches (frame, row, column)."""
    for batch in _all_batches(dataset, time_last, pool):
        if length > 0:
            yield batch[:length]
        length -= len(batch)


def _all_batches(dataset: h5py.Dataset, time_last: bool, pool: Executor) -> Iterator[np.ndarray]:
    axis = 2 if time_last else 0
    shape = dataset.shape[:2] if time_last else dataset.shape[1:]
    dtype = usual_type(dataset.dtype)
    most = max(SLAB_BYTES // (shape[0] * shape[1] * dtype.itemsize), 1)
    is_mappable = has_plain_type(dataset) and dataset.id.get_offset() is not None
    if time_last and dtype == dataset.dtype and is_mappable:
        yield from _read_slabs(dataset, most, pool)
        return
    # A chunk is decompressed whole, so read whole chunks where they fit in memory.
    stride = min(dataset.chunks[axis] if dataset.chunks else most if time_last else 1, most)
    chunks = ChunkReader.of(dataset)
    for start, batch in buffers(dataset.shape[axis], shape, dtype, stride):
        if chunks and time_last:
            chunks.read(batch.transpose(1, 2, 0), (0, 0, start), pool)
        elif chunks:
            chunks.read(batch, (start, 0, 0), pool)
        elif not time_last:
            dataset.read_direct(batch, np.s_[start : start + len(batch)])
        else:
            for offset in range(0, len(batch), stride):
                _read_transposed(dataset, start + offset, batch[offset : offset + stride])
        yield batch


def read_frame(dataset: h5py.Dataset, index: int, time_last: bool) -> np.ndarray:
    shape = dataset.shape[:2] if time_last else dataset.shape[1:]
    batch = np.empty((1, *shape), usual_type(dataset.dtype))
    if time_last:
        _read_transposed(dataset, index, batch)
    else:
        dataset.read_direct(batch, np.s_[index : index + 1])
    return batch[0]


def transposed(frames: np.ndarray) -> np.ndarray:
    """A copy with rows and columns swapped. NumPy's would take several times as long."""
    swapped = np.empty((len(frames), *frames.shape[:0:-1]), frames.dtype)
    for frame, target in zip(frames, swapped, strict=True):
        cv2.transpose(frame, target)
    return swapped


def _read_transposed(dataset: h5py.Dataset, start: int, batch: np.ndarray) -> None:
    frames, rows, columns = batch.shape
    if frames == 1:
        dataset.read_direct(batch.reshape(rows, columns, 1), np.s_[:, :, start : start + 1])
    else:
        _transpose(dataset.astype(batch.dtype)[:, :, start : start + frames], batch)


def _read_slabs(dataset: h5py.Dataset, frames: int, pool: Executor) -> Iterator[np.ndarray]:
    """Yield batches of an unchunked, time-last dataset, reading a slab of `frames` at a time."""
    # One slab serves throughout, since touching new memory takes longer than filling it.
    rows, columns, length = dataset.shape
    slab = np.empty((min(frames, length), rows, columns), dataset.dtype)
    size = max(BATCH_BYTES // slab[0].nbytes, 1)
    for start in range(0, length, len(slab)):
        _read_mapped(dataset, start, filled := slab[: length - start], pool)
        *batches, last = np.split(filled, range(size, len(filled), size))
        yield from batches
        # It is still in use while the slab is filled again.
        yield last.copy()


def _read_mapped(dataset: h5py.Dataset, start: int, batch: np.ndarray, pool: Executor) -> None:
    """Fill `batch` by mapping a band of rows at a time, which keeps resident memory small."""
    rows, columns, length = dataset.shape
    row_bytes = columns * length * batch.itemsize
    band_rows = max(BAND_BYTES // row_bytes, 1)
    path, offset = dataset.file.filename, dataset.id.get_offset()

    def read_band(top: int) -> None:
        band = batch[:, top : top + band_rows]
        shape = (band.shape[1], columns, length)
        mapped = np.memmap(path, batch.dtype, "r", offset + top * row_bytes, shape)
        _transpose(np.asarray(mapped)[:, :, start : start + len(batch)], band)

    list(pool.map(read_band, range(0, rows, band_rows)))


def _transpose(source: np.ndarray, batch: np.ndarray) -> None:
    """Copy (row, column, frame) to (frame, row, column). One row at a time fits in the cache."""
    for row, pixels in enumerate(source):
        cv2.transpose(pixels, batch[:, row])
