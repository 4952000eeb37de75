"""Examples that no one had to film or label: events implanted in the training videos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, NO_HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.detector import watched_pixels
from fusiontool.hotspot.tracking.extraction import extract_video
from fusiontool.hotspot.tracking.following import detection_pool
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.hotspot.video.implants import (
    BRIGHTEST,
    USUAL_MIX,
    VISIBLE,
    Implant,
    Wall,
    plan,
    usual_and_noise,
    with_implants,
)
from fusiontool.hotspot.video.read import open_video
from fusiontool.hotspot.video.scale import USUAL_FRAME_RATE
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream

WANTED_WITH_LABELS, WANTED_WITHOUT_LABELS = 160, 400
# A pass adds events to at most this much of a video's start.
MOST_PASSES, MOST_FRAMES = 60, 6000
LEAST_FRAMES = 12
# In light that varies by less than this share, a reflection that fades in looks like a hot spot.
STEADY_LIGHT = 0.01
# A track is an implant's if their boxes overlap this much in most of its detections.
LEAST_OVERLAP = 0.15


def survey_wall(path: Path, tracks: VideoTracks, config: HotspotConfig) -> Wall:
    """Measure the `Wall` of the video at `path`, whose `tracks` are known, to implant events in."""
    with open_video(path, config.video, config.frame_rate) as video:
        usual, noise = usual_and_noise(video, min(video.length, MOST_FRAMES))
    frames, black = tracks.frames[:MOST_FRAMES], np.quantile(usual[::4, ::4], 0.02)
    lit = np.maximum(frames["light"].to_numpy(float) - black, noise.mean())
    white = tracks.full_scale
    if video.pixel_type.kind == "f":
        white = usual.max() + np.ptp(usual) + BRIGHTEST * noise.mean()
    return Wall(
        usual=usual,
        noise=noise,
        light=np.minimum(lit / np.quantile(lit, 0.6), 3),
        shifts=frames[["shift_x", "shift_y"]].to_numpy(),
        white=float(white),
        watched=watched_pixels(config.detect, video.frame_shape, video.offset),
        frame_rate=tracks.frame_rate or USUAL_FRAME_RATE,
    )


def implanted_examples(
    examples: Examples, paths: Mapping[str, Path], config: HotspotConfig, folder: Path
) -> Examples:
    """Implant events in the videos in turn and track them, until there are enough examples.

    Each pass has the group of its video. Only an implant's own track gets a `truth`.
    """
    wanted = WANTED_WITHOUT_LABELS if examples.are_assumed else WANTED_WITH_LABELS
    sources, count = _interleaved(examples), 0
    passes: list[tuple[VideoTracks, pd.DataFrame, pd.DataFrame]] = []
    # Large walls would fill the memory.
    wall_of = lru_cache(8)(lambda k: survey_wall(paths[sources[k][0].name], sources[k][0], config))
    with progress("Implanting events", wanted) as advance, detection_pool(config.jobs) as pool:
        while sources and count < wanted and len(passes) < MOST_PASSES:
            (source, group), wall = sources[turn := len(passes) % len(sources)], wall_of(turn)
            rng = random_stream(config.seed, "implants", len(passes))
            mix = USUAL_MIX | ({"reflection": 0} if wall.light.std() < STEADY_LIGHT else {})
            implants = plan(rng, wall, wanted // min(max(len(sources), 2), 5), mix)
            target = folder / f"{len(passes)}.h5"
            with (
                open_video(paths[source.name], config.video, config.frame_rate) as video,
                h5py.File(target, "w") as file,
            ):
                extract_video(with_implants(video, wall, implants, rng), config, file, pool)
            tracks = replace(VideoTracks.read(target), name=f"{source.name}, pass {len(passes)}")
            rows, objects = (
                table.assign(video=tracks.name, group=group) for table in _match(tracks, implants)
            )
            passes.append((tracks, rows, objects))
            advance(min(len(implants), wanted - count))
            count += len(implants)
    if not passes:
        return Examples([], examples.tracks[:0], examples.objects[:0].assign(kind=""))
    videos, tracks, objects = zip(*passes, strict=True)
    tables = [pd.concat(parts, ignore_index=True) for parts in (tracks, objects)]
    if config.train.hot_spot_against_rest:
        tables = [table.replace({"truth": {ANOMALY: NO_HOT_SPOT}}) for table in tables]
    return Examples(videos, *tables)


def _interleaved(examples: Examples) -> list[tuple[VideoTracks, str]]:
    """Videos with their groups, in an order that reaches many groups and cameras soon."""
    groups = examples.tracks.groupby("video")["group"].first()
    usable = [v for v in examples.videos if len(v.frames) >= LEAST_FRAMES and not v.blank]
    # Steps of the golden ratio spread evenly over a list however soon they stop.
    order = np.argsort(np.argsort(np.arange(len(usable)) * 0.618034 % 1))
    return [(usable[k], groups.get(usable[k].name, usable[k].name)) for k in order]


def _match(video: VideoTracks, implants: Sequence[Implant]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Match tracks to implants, as the two tables of `Examples`. Earlier tracks match none."""
    detections = video.detections
    tracks = detections.groupby("track").agg(detections=("frame", "size"), born=("frame", "min"))
    tracks = tracks.assign(object=None, truth=None)
    objects, born = [], detections["track"].map(tracks["born"])
    for number, implant in enumerate(implants):
        frames, first = implant.frames_over(VISIBLE), implant.frames_over(0.2)[0]
        rows = detections[(born >= first) & detections["frame"].between(frames[0], frames[-1])]
        shared = rows["track"][overlaps_with(implant, rows, video.frame_shape) > LEAST_OVERLAP]
        counts = shared.value_counts()
        counts = counts[2 * counts > tracks["detections"][counts.index]]
        if len(counts):
            tracks.loc[counts.idxmax(), ["object", "truth"]] = str(number), implant.event.label
        objects.append((str(number), implant.event.label, implant.kind, min(len(counts), 1)))
    columns = ["object", "truth", "kind", "tracks"]
    return tracks.drop(columns="born").reset_index(), pd.DataFrame(objects, columns=columns)


def overlaps_with(implant: Implant, rows: pd.DataFrame, shape: tuple[int, ...]) -> np.ndarray:
    """The intersection over union of each row's box with the implant's in that `frame`.

    Both are widened a little, since a tiny spot's box is only known to a pixel or two.
    """
    if implant.kind == "debris":
        own = [implant.box(frame, shape) or (0, 0, 0, 0) for frame in rows["frame"]]
    else:
        own = [implant.box(0, shape) or (0, 0, 0, 0)]
    margins = np.array([[-2], [2]])
    first, second = (np.reshape(b, (-1, 2, 2)) + margins for b in (own, rows[CORNERS].to_numpy()))
    sides = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    shared = sides.clip(0).prod(axis=1)
    return shared / (sum(np.ptp(box, axis=1).prod(axis=1) for box in (first, second)) - shared)
