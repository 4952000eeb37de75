"""The frames in a TIFF file: its pages, or a stack as ImageJ, OME or tifffile describe it."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from fusiontool.hotspot.video.video import luminance
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format

MOST_CHANNELS, MANY_STRIPS = 4, 64
LIBTIFF_CODECS = tifffile.COMPRESSION.LZW, tifffile.COMPRESSION.ADOBE_DEFLATE
FLIPS = (), (1,), (0, 1), (0,)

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
        pages = (file.pages.get(index).aspage() for index in range(len(file.pages)))
        self._pages = [index for index, page in enumerate(pages) if not page.is_reduced]
        stack = self._described_stack()
        # ImageJ writes one directory for a whole stack that is over 4 GB.
        self._packed = stack if stack is not None and stack.is_truncated else None
        self._count = len(self._pages) if self._packed is None else _pages(self._packed)
        self._channels, self._run = 1, 1
        if stack is not None and _pages(stack) == self._count:
            self._channels, self._run = _channels(stack)
        self._require_whole()

    def __len__(self) -> int:
        return self._count // self._channels

    def read(self, frame: int) -> np.ndarray:
        turn, within = divmod(frame, self._run)
        index = (turn * self._channels + self._chosen(self._channels)) * self._run + within
        with _reading(self._path):
            page, image = self._page(index)
        image = self._grey(page, image)
        # The eight orientations: four flips, and then those of the transposed image.
        is_transposed, flips = divmod(max(page.tags.valueof("Orientation", 1) - 1, 0), 4)
        return np.flip(image.T if is_transposed else image, FLIPS[flips])

    def _described_stack(self) -> tifffile.TiffPageSeries | None:
        """The stack that the first page describes, unless each page speaks only for itself."""
        file, pages = self._file, self._pages
        if len(pages) < 2:
            return file.series[0] if pages and (file.is_imagej or file.is_shaped) else None
        is_described = file.is_imagej or file.is_ome or file.is_shaped
        return (
            file.series[0]
            if is_described and not file.pages.get(pages[1]).aspage().is_shaped
            else None
        )

    def _page(self, index: int) -> tuple[tifffile.TiffPage, np.ndarray]:
        handle = self._file.filehandle
        with handle.lock:
            if (stack := self._packed) is not None:
                page, kind = stack.keyframe, stack.dtype.newbyteorder(self._file.byteorder)
                handle.seek((stack.dataoffset or 0) + index * page.nbytes)
                return page, handle.read_array(kind, page.size).reshape(page.shape)
            page = self._file.pages.get(self._pages[index]).aspage()
        is_plain_grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.ndim == 2
        has_many_strips = len(page.dataoffsets) > MANY_STRIPS and page.compression in LIBTIFF_CODECS
        if is_plain_grey and has_many_strips and page.bitspersample in (8, 16):
            # tifffile goes through the strips in Python, which keeps other threads waiting.
            content = np.memmap(self._path, np.uint8, "r")
            return page, imagecodecs.tiff_decode(content, index=self._pages[index])
        return page, page.asarray(maxworkers=1)

    def _grey(self, page: tifffile.TiffPage, image: np.ndarray) -> np.ndarray:
        kinds = tifffile.PHOTOMETRIC
        if "S" in page.axes:
            image = np.moveaxis(image, page.axes.index("S"), -1)
            if page.photometric in (kinds.RGB, kinds.YCBCR):
                return luminance(image)
            # Transparency is no channel.
            image = image[..., self._chosen(image.shape[-1] - sum(map(bool, page.extrasamples)))]
        # ImageJ's palette, and any of over 8 bits, is for the screen. The indices are the counts.
        if page.photometric == kinds.PALETTE and not self._file.is_imagej and image.itemsize == 1:
            return luminance((np.asarray(page.colormap).T >> 8).astype(np.uint8)[image])
        if page.photometric == kinds.MINISWHITE and image.dtype.kind == "u":
            return 2**page.bitspersample - 1 - image
        return image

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
        if not self._count or has_lost_pages or self._count == 1 < stated:
            raise InputError(f"{self._path} is cut short or damaged after {self._count} pages.")


def _pages(stack: tifffile.TiffPageSeries) -> int:
    return stack.size // stack.keyframe.size


def _channels(stack: tifffile.TiffPageSeries) -> tuple[int, int]:
    """The number of channels that have pages of their own, and the pages in a row of each."""
    lengths = stack.shape[: stack.ndim - len(stack.keyframe.shape)]
    place = stack.axes.find("C", 0, len(lengths))
    # Told no axes, tifffile writes a stack for ImageJ as so many channels.
    if len(lengths) < 2 and (place < 0 or lengths[0] > MOST_CHANNELS):
        return 1, 1
    # A second axis beside time is no time, whatever it is called.
    place %= len(lengths)
    return lengths[place], prod(lengths[place + 1 :])
