"""The frames in a TIFF file: its pages, or a stack as ImageJ, OME or tifffile describe it."""

import logging
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from math import prod
from pathlib import Path

import numpy as np
import tifffile

from fusiontool.hotspot.video.video import luminance
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format

MOST_CHANNELS = 4

# What it logs about a damaged file is said here in an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def open_tiff(path: Path, channel: int | None) -> Iterator[TiffFrames]:
    with _reading(path):
        file = tifffile.TiffFile(path)
    with file:
        with _reading(path):
            frames = TiffFrames(path, file, channel)
        yield frames


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, LookupError, RuntimeError, ValueError, struct.error) as error:
        refuse_known_format(path, "TIFF")
        raise InputError(f"Cannot read {path} as an image: {error}") from error


class TiffFrames:
    """Reads frames by their number, from any thread. `channel` counts from 0."""

    def __init__(self, path: Path, file: tifffile.TiffFile, channel: int | None) -> None:
        self._path, self._file, self._channel = path, file, channel
        file.filehandle.set_lock(True)
        # A writer that saves frame by frame makes each a series.
        self._series = [each for each in file.series if not each.keyframe.is_reduced]
        if file.is_ome and len(self._series) > 1:
            raise InputError(f"{path} holds several videos. Save each in a file of its own.")
        counts = (_pages(each) // _channels(each)[0] for each in self._series)
        self._firsts = list(accumulate(counts, initial=0))
        self._require_whole()

    def __len__(self) -> int:
        return self._firsts[-1]

    def read(self, frame: int) -> np.ndarray:
        series = self._series[number := bisect_right(self._firsts, frame) - 1]
        (channels, run), key = _channels(series), series.keyframe
        turn, within = divmod(frame - self._firsts[number], run)
        page = (turn * channels + self._chosen(channels)) * run + within
        with _reading(self._path):
            image = self._page(series, page)
        if "S" in key.axes:
            image = np.moveaxis(image, key.axes.index("S"), -1)
            if key.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR):
                return luminance(image)
            # Transparency is no channel.
            image = image[..., self._chosen(image.shape[-1] - sum(map(bool, key.extrasamples)))]
        # ImageJ's palette is for the screen, and its indices are the counts.
        if key.photometric == tifffile.PHOTOMETRIC.PALETTE and not self._file.is_imagej:
            return luminance((np.asarray(key.colormap).T >> 8).astype(np.uint8)[image])
        if key.photometric == tifffile.PHOTOMETRIC.MINISWHITE and image.dtype.kind == "u":
            return 2**key.bitspersample - 1 - image
        return image

    def _page(self, series: tifffile.TiffPageSeries, index: int) -> np.ndarray:
        handle, key = self._file.filehandle, series.keyframe
        with handle.lock:
            # ImageJ writes one directory for a whole stack that is over 4 GB.
            if series.is_truncated:
                handle.seek((series.dataoffset or 0) + index * key.nbytes)
                kind = series.dtype.newbyteorder(self._file.byteorder)
                return handle.read_array(kind, key.size).reshape(key.shape)
            if (page := series[index]) is None:
                raise InputError(f"{self._path} lacks its page {index}.")
        return page.asarray(maxworkers=1)

    def _chosen(self, channels: int) -> int:
        if channels > 1 and (self._channel is None or self._channel >= channels):
            raise InputError(
                f"{self._path} has {channels} channels. Choose one with video.channel, from 0 to "
                f"{channels - 1}."
            )
        return self._channel or 0 if channels > 1 else 0

    def _require_whole(self) -> None:
        """Refuse a file that ends early, of which tifffile would give the frames that are there."""
        file, stated = self._file, (self._file.imagej_metadata or {}).get("images", 0)
        file.filehandle.seek(file.pages.next_page_offset or 0)
        has_lost_pages = any(file.filehandle.read(file.tiff.offsetsize))
        pages = sum(map(_pages, self._series))
        if not pages or has_lost_pages or pages < stated:
            raise InputError(f"{self._path} is cut short or damaged after {pages} pages.")


def _pages(series: tifffile.TiffPageSeries) -> int:
    return series.size // series.keyframe.size


def _channels(series: tifffile.TiffPageSeries) -> tuple[int, int]:
    """The number of channels that have pages of their own, and the pages in a row of each."""
    lengths = series.shape[: series.ndim - len(series.keyframe.shape)]
    place = series.axes.find("C", 0, len(lengths))
    # Told no axes, tifffile writes a stack for ImageJ as so many channels.
    is_stack = len(lengths) == 1 and lengths[0] > MOST_CHANNELS
    return (1, 1) if place < 0 or is_stack else (lengths[place], prod(lengths[place + 1 :]))
