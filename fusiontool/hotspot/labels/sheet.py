"""The tracks to review, in order, beside the labels that exist already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.events import PROBABILITY_COLUMNS
from fusiontool.hotspot.labels.matching import match_labels
from fusiontool.hotspot.labels.read import check_fit
from fusiontool.hotspot.tracking.store import VideoTracks


@dataclass(frozen=True)
class LabelSheet:
    """The `tracks` to show: rows of the event table, with the `object` and label `given`.

    `labels` are the label files' rows by video, also of videos that are not under review.
    `omitted` tracks did not fit on the page.
    """

    videos: Sequence[VideoTracks]
    tracks: pd.DataFrame
    labels: Mapping[str, pd.DataFrame]
    omitted: int

    @classmethod
    def of(
        cls,
        videos: Sequence[VideoTracks],
        events: pd.DataFrame,
        labels: Mapping[str, pd.DataFrame],
        most: int,
    ) -> LabelSheet:
        """Choose the `most` doubtful of the `events`, which may have a model's probabilities."""
        given = []
        for video in (video for video in videos if video.name in labels):
            if (rows := labels[video.name])["label"].isna().all():
                continue
            check_fit(rows, video.name, len(video.frames), video.frame_shape)
            matches = match_labels(video.detections, rows).tracks
            given += [(video.name, *match) for match in matches.itertuples()]
        matched = pd.DataFrame(given, columns=["video", "track", "object", "given"])
        tracks = events.merge(matched.astype({"track": int}), how="left", on=["video", "track"])
        tracks = tracks.iloc[_order(tracks)]
        # An object's tracks are shown together or not at all, as they share its rows.
        owners = pd.MultiIndex.from_frame(tracks[["video", "object"]])
        is_shown = np.arange(len(tracks)) < most
        is_shown |= tracks["object"].notna().to_numpy() & owners.isin(owners[:most])
        return cls(videos, tracks[is_shown], labels, int((~is_shown).sum()))


def _order(tracks: pd.DataFrame) -> np.ndarray:
    """Put disputed labels first, then unlabelled tracks by the model's doubt, then the rest.

    Without a model, bright and lasting tracks come first.
    """
    is_given = tracks["given"].notna().to_numpy()
    if "label" not in tracks:
        return np.lexsort((-tracks["peak"] * np.sqrt(tracks["detections"]), is_given))
    believed = pd.Index(CLASSES).get_indexer(tracks["given"].fillna(tracks["label"]))
    confidence = tracks[PROBABILITY_COLUMNS].to_numpy()[np.arange(len(tracks)), believed]
    is_settled = (tracks["given"] == tracks["label"]).to_numpy()
    return np.lexsort((confidence, ~is_given, is_settled))
