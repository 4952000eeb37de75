"""The file `tracks/VIDEO.h5`: a video's detections, patches and per-frame measurements."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import pandas as pd

from fusiontool import migrations
from fusiontool.hotspot.tracking.blobs import Detection
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.hotspot.tracking.view import View
from fusiontool.hotspot.video.scale import brightest, frame_rate
from fusiontool.runtime.hdf5 import open_hdf5, reading

_INTEGERS = ["track", "frame", *CORNERS, "area", "change_only"]
_DETECTION_FIELDS = ("track", "frame", *Detection._fields, "peak_level")
DETECTION = np.dtype([(name, "i4" if name in _INTEGERS else "f4") for name in _DETECTION_FIELDS])
_CROP_FIELDS = ("track", "frame", "left", "top", *CORNERS, "rows", "columns", "offset")
CROP = np.dtype([(name, "i8") for name in _CROP_FIELDS])
_SCENE_FIELDS = ("shift_x", "shift_y", *View._fields)
FRAME = np.dtype(
    [("time", "f8"), ("light", "f4"), ("capped", "?"), *((name, "f4") for name in _SCENE_FIELDS)]
)


class TrackWriter:
    """Appends each track as it ends, so that memory does not grow with the video."""

    def __init__(self, file: h5py.File, pixel_type: np.dtype) -> None:
        def growing(name: str, dtype: np.dtype, chunk: int) -> h5py.Dataset:
            return file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(chunk,))

        self._detections = growing("detections", DETECTION, 512)
        self._crops = growing("crops", CROP, 128)
        self._looks = growing("looks", CROP, 128)
        self._pixels = growing("crop_pixels", pixel_type, 2**16)
        self.tracks = 0
        self.brightest = 0.0

    def add(
        self, number: int, rows: np.ndarray, crops: Sequence[Patch], looks: Sequence[Patch]
    ) -> None:
        """Append a track, whose `rows` hold the frame, the `Detection` and its peak level."""
        columns = [np.full(len(rows), number), *rows.T]
        _append(self._detections, np.rec.fromarrays(columns, dtype=DETECTION))
        by_frame = {patch.frame: patch.pixels.ravel() for patch in (*crops, *looks)}
        starts = accumulate(map(len, by_frame.values()), initial=len(self._pixels))
        offsets = dict(zip(by_frame, starts, strict=False))
        for table, patches in ((self._crops, crops), (self._looks, looks)):
            places = [
                (number, p.frame, p.left, p.top, *p.box, *p.pixels.shape, offsets[p.frame])
                for p in patches
            ]
            _append(table, np.array(places, CROP))
        pixels = np.concatenate(list(by_frame.values()))
        _append(self._pixels, pixels)
        self.tracks += 1
        self.brightest = max(self.brightest, brightest(pixels))


def _append(dataset: h5py.Dataset, values: np.ndarray) -> None:
    start = len(dataset)
    dataset.resize((start + len(values),))
    dataset[start:] = values


@dataclass(frozen=True)
class VideoTracks:
    """A stored video. `detections` is sorted by track and frame; `frames` has a row per frame.

    A video that shows nothing is `blank`: black or constant.
    """

    name: str
    path: Path
    detections: pd.DataFrame
    frames: pd.DataFrame
    frame_shape: tuple[int, int]
    pixel_type: np.dtype
    brightest: float
    full_scale: float
    offset: tuple[int, int] = (0, 0)
    blank: str | None = None

    @classmethod
    def read(cls, path: Path) -> VideoTracks:
        with open_hdf5(path) as file, reading(path):
            detections = pd.DataFrame(migrations.tracks_table(file["detections"], DETECTION))
            attributes = migrations.tracks_attributes(file)
            return cls(
                name=path.stem,
                path=path,
                detections=detections.sort_values(["track", "frame"], ignore_index=True),
                frames=pd.DataFrame(migrations.tracks_table(file["frames"], FRAME)),
                frame_shape=tuple(attributes["frame_shape"].tolist()),
                pixel_type=file["crop_pixels"].dtype,
                brightest=float(attributes["brightest"]),
                full_scale=float(attributes["full_scale"]),
                offset=tuple(attributes["offset"].tolist()),
                blank=attributes["blank"] or None,
            )

    @property
    def numbers(self) -> np.ndarray:
        return self.detections["track"].unique()

    @property
    def frame_rate(self) -> float | None:
        return frame_rate(self.frames["time"].to_numpy())

    def patches(
        self, numbers: Iterable[int], kind: Literal["crops", "looks"] = "crops"
    ) -> Iterator[list[Patch]]:
        """Yield the patches of each of the tracks `numbers`, in order of time."""
        with open_hdf5(self.path) as file, reading(self.path):
            crops, pixels = file[kind][()], file["crop_pixels"]
            rows = pd.DataFrame(crops).groupby("track").indices
            for number in numbers:
                yield [_patch(crop, pixels) for crop in crops[rows.get(number, [])].tolist()]

    def overview(self) -> np.ndarray:
        """The frame with the most tracks, as a backdrop for the events."""
        with open_hdf5(self.path) as file, reading(self.path):
            return file["overview"][()]


def per_minute(count: int, videos: Iterable[VideoTracks]) -> float | None:
    """Return `count` per minute of the videos, or None if one has no clock."""
    seconds = sum(len(video.frames) / (video.frame_rate or np.nan) for video in videos)
    return None if np.isnan(seconds) else 60 * count / seconds


def _patch(crop: tuple[int, ...], pixels: h5py.Dataset) -> Patch:
    _, frame, left, top, x0, y0, x1, y1, rows, columns, offset = crop
    values = pixels[offset : offset + rows * columns].reshape(rows, columns)
    return Patch(frame, left, top, (x0, y0, x1, y1), values)
