"""The thesis's `VIDEO.h5.json`: rows of [frame, track, xmin, ymin, xmax, ymax, class]."""

from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import plain_id

FIELDS = ["frame", "object", *CORNERS, "label"]
REPEATS_OF_A_LOST_BOX = 50


def thesis_rows(path: Path, content: Any) -> pd.DataFrame:
    if isinstance(content, dict) and len(content) == 1:
        (content,) = content.values()
    expected = "[frame, track, xmin, ymin, xmax, ymax, class]"
    if not isinstance(content, list):
        raise InputError(f"{path} is neither COCO nor a list of {expected}.")
    for index, row in enumerate(content):
        if not isinstance(row, list) or len(row) != len(FIELDS):
            raise InputError(f"{path}, row {index + 1}: this is not {expected}.")
    rows = pd.DataFrame(content, columns=FIELDS, dtype=object)
    numbers = {name: pd.to_numeric(rows[name], errors="coerce") for name in ("frame", *CORNERS)}
    names = ("object", "label")
    texts = {n: rows[n].map(lambda v: "" if v is None else plain_id(str(v))) for n in names}
    return pd.DataFrame(numbers, dtype=float).assign(**texts, video=path.stem)


def without_repeated_boxes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows in which the thesis's tracker only repeated a lost object's last box."""
    # It does so `REPEATS_OF_A_LOST_BOX` times, or fewer where the video ends.
    kept, end = [rows.index[:0]], rows["frame"].max()
    for _, track in rows.sort_values("frame", kind="stable").groupby("object"):
        boxes = track[CORNERS].to_numpy()
        repeats = int((boxes == boxes[-1]).all(axis=1)[::-1].cumprod().sum()) - 1
        if track["frame"].iloc[-1] == end:
            # A box that never moves, or rests for longer, is a steady spot that is still there.
            is_lost = repeats <= REPEATS_OF_A_LOST_BOX and repeats < len(track) - 1
        else:
            is_lost = repeats >= REPEATS_OF_A_LOST_BOX
        kept.append(track.index[: len(track) - is_lost * min(repeats, REPEATS_OF_A_LOST_BOX)])
    return rows.loc[kept[0].append(kept[1:]).sort_values()]
