"""`hotspot export`: write the config's labels as COCO."""

from collections.abc import Iterator

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.coco import write_coco
from fusiontool.hotspot.labels.read import check_fit, label_files, read_labels
from fusiontool.hotspot.tasks.tracks import all_videos
from fusiontool.hotspot.video.read import open_video
from fusiontool.runner import Draft, Recipe, Result, Stage, Summary, run


def export(config: HotspotConfig, force: bool = False) -> Result:
    """Write `labels.coco.json` from labels of any kind. The videos give the frames' sizes."""
    return run(Export, config, force)


class Export(Stage):
    def __init__(self, config: HotspotConfig) -> None:
        files, self.videos = label_files(config), all_videos(config)
        labels = read_labels(files, self.videos, config.label_names)
        self.config, self.labels = (
            config,
            {n: rows.dropna(subset="label") for n, rows in labels.items()},
        )
        keys, inputs = ("label_names", "video"), [*files, *(self.videos[n] for n in self.labels)]
        self.recipe = Recipe("hotspot export", 2, config, ["labels.coco.json"], keys, inputs)

    def gather(self, draft: Draft) -> Summary:
        write_coco(draft.path, self._checked_labels())
        return {"videos": len(self.labels), "boxes": sum(map(len, self.labels.values()))}

    def _checked_labels(self) -> Iterator[tuple[str, tuple[int, int], pd.DataFrame]]:
        for name, rows in self.labels.items():
            with open_video(self.videos[name], self.config.video, self.config.frame_rate) as video:
                check_fit(rows, name, video.length, video.frame_shape)
                yield name, video.frame_shape, rows.rename(columns={"object": "track"})
