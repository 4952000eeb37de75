"""The tracks of labelled videos, each with its true class and its group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES, NO_HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table
from fusiontool.hotspot.labels.matching import match_labels
from fusiontool.hotspot.labels.read import check_fit
from fusiontool.hotspot.learning.scores import MISSED
from fusiontool.hotspot.learning.split import discharge_of, group_of, hold_outs, search_folds
from fusiontool.hotspot.methods import METHODS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.seeds import random_stream

TRUTH_COLUMNS = ["group", "object", "truth"]


@dataclass(frozen=True)
class Examples:
    """What to learn from: `tracks` with a row per track, and `objects` with one per label.

    Both have a `video`, a `group` and a `truth`, which is empty for a track without a label.
    Labels that `are_assumed` are no one's judgement: every track is taken for harmless. `implant`
    makes further examples from the same videos, with files in the folder that it is given.
    """

    videos: Sequence[VideoTracks]
    tracks: pd.DataFrame
    objects: pd.DataFrame
    are_assumed: bool = False
    implant: Callable[[Path], Examples] | None = None

    @classmethod
    def match(
        cls,
        videos: Sequence[VideoTracks],
        labels: Mapping[str, pd.DataFrame],
        config: HotspotConfig,
        for_training: bool = True,
    ) -> Examples:
        """Give each track its label and group. Unless `for_training`, a group is a discharge."""
        settings = config.train

        def group(video: str) -> str | None:
            if not for_training:
                return discharge_of(video, settings.names)
            return None if settings.split_by == "track" else group_of(video, settings)

        tables = [_match(v, labels[v.name], group(v.name), config) for v in videos]
        tracks, objects = (pd.concat(part, ignore_index=True) for part in zip(*tables, strict=True))
        return cls(videos, tracks, objects)

    @classmethod
    def harmless(cls, videos: Sequence[VideoTracks], config: HotspotConfig) -> Examples:
        tracks = event_table(videos)[["video", "track", "detections"]]
        groups = [discharge_of(name, config.train.names) for name in tracks["video"]]
        tracks = tracks.assign(group=pd.Series(groups, dtype=str), object=None, truth=NO_HOT_SPOT)
        objects = pd.DataFrame(columns=["video", "tracks", *TRUTH_COLUMNS])
        return cls(videos, tracks, objects, are_assumed=True)

    @property
    def classes(self) -> np.ndarray:
        """Each track's position in `CLASSES`, or -1 without a label."""
        return pd.Index(CLASSES).get_indexer(self.tracks["truth"])

    @property
    def groups(self) -> np.ndarray:
        return self.tracks["group"].to_numpy(str)

    @property
    def all_groups(self) -> list[str]:
        return sorted({*self.tracks["group"], *self.objects["group"]})

    @property
    def missed(self) -> pd.DataFrame:
        return self.objects[self.objects["tracks"] == 0]

    def rows(self, groups: Sequence[str]) -> np.ndarray:
        """All tracks of some groups, with or without a label."""
        return np.flatnonzero(self.tracks["group"].isin(groups))

    def labelled_rows(self, without: Sequence[str] = ()) -> np.ndarray:
        """The tracks to learn from when the groups `without` are held out."""
        return np.flatnonzero((self.classes >= 0) & ~self.tracks["group"].isin(without))

    def videos_of(self, rows: np.ndarray) -> list[VideoTracks]:
        names = set(self.tracks["video"].iloc[rows])
        return [video for video in self.videos if video.name in names]

    def hold_outs(
        self, share: float, seed: int, without: Sequence[str] = ()
    ) -> Iterator[list[str]]:
        """Yield sets of groups to score on, until every group that can be spared has been."""
        # An object that the detector missed is scored too, but teaches training nothing.
        missed = self.missed[~self.missed["group"].isin(without)]
        rows, rng = self.labelled_rows(without), random_stream(seed, "split", len(without))
        groups = np.concatenate([self.groups[rows], missed["group"].to_numpy(str)])
        truth = np.concatenate([self.classes[rows], np.full(len(missed), -1)])
        for held in hold_outs(truth, groups, share, rng):
            yield np.unique(groups[held]).tolist()

    def folds(self, rows: np.ndarray, seed: int) -> list[np.ndarray]:
        """Masks over the training tracks `rows`, for every choice made within them."""
        return search_folds(self.classes[rows], self.groups[rows], random_stream(seed, "folds"))

    def outcomes(self, groups: Sequence[str], predicted: pd.DataFrame) -> pd.DataFrame:
        """What `score` takes, given a table with the `label` of each of `rows(groups)`."""
        missed = self.missed[self.missed["group"].isin(groups)][["video", *TRUTH_COLUMNS]]
        truth = self.tracks.iloc[self.rows(groups)][TRUTH_COLUMNS].set_axis(predicted.index)
        tables = [predicted.join(truth), missed.assign(label=MISSED)]
        outcomes = pd.concat(tables, ignore_index=True)
        everything = pd.concat([self.tracks, self.missed]).groupby("video")["truth"].count()
        return outcomes.assign(share_of_video=1 / outcomes["video"].map(everything))

    def require_two_classes(self, config: HotspotConfig) -> None:
        """Refuse labels of one class, unless they are harmless and implants supply hot spots."""
        classes = set(self.tracks["truth"].dropna())
        may_implant = not METHODS[config.method].needs_labels
        if len(classes) < 2 and not (may_implant and classes == {NO_HOT_SPOT}):
            raise InputError(
                f"Training needs tracks of two classes, but those that overlap the labels "
                f"have: {listing(classes)}. If everything unlabelled is harmless, set "
                "train.unlabelled to no_hot_spot."
            )

    def census(self) -> dict[str, Any]:
        """What the label file holds, and what the detector made of it."""
        detector = {}
        for name in CLASSES:
            objects = self.objects[self.objects["truth"] == name]
            detector[name] = {
                "labelled": len(objects),
                "missed": int((objects["tracks"] == 0).sum()),
                "tracks": int(objects["tracks"].sum()),
                "detections": int(self.tracks["detections"][self.tracks["truth"] == name].sum()),
            }
        missed = self.missed[["video", "object", "truth"]]
        missed = missed.rename(columns={"object": "track", "truth": "label"})
        return {"detector": detector, "missed_objects": missed.to_dict("records")}


def _match(
    video: VideoTracks, rows: pd.DataFrame, group: str | None, config: HotspotConfig
) -> tuple[pd.DataFrame, pd.DataFrame]:
    check_fit(rows, video.name, len(video.frames), video.frame_shape)
    if config.train.hot_spot_against_rest:
        rows = rows.assign(label=rows["label"].replace(ANOMALY, NO_HOT_SPOT))
    matches = match_labels(video.detections, rows)
    tracks = video.detections.groupby("track").size().to_frame("detections").join(matches.tracks)
    if config.train.unlabelled == NO_HOT_SPOT:
        tracks["label"] = tracks["label"].fillna(NO_HOT_SPOT)
    tracks, objects = (
        table.reset_index().rename(columns={"label": "truth"}).assign(video=video.name)
        for table in (tracks, matches.objects)
    )
    if group is not None:
        return tracks.assign(group=group), objects.assign(group=group)
    # The tracks into which one labelled object broke up stay together.
    names = ("object " + tracks["object"]).fillna("track " + tracks["track"].astype(str))
    return (
        tracks.assign(group=f"{video.name}, " + names),
        objects.assign(group=f"{video.name}, object " + objects["object"]),
    )
