"""`hotspot extract`: find and track the bright events in each video."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.regions import Regions
from fusiontool.hotspot.labels.read import label_files
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.tracking.store import DETECTION, VideoTracks
from fusiontool.runner import Batch, Draft, Recipe, Result, Shard, Summary, ledger, run
from fusiontool.runtime.outputs import refuse_to_overwrite
from fusiontool.runtime.tables.write import write_frames

TRACK_COLUMNS = [*BOX_COLUMNS, "time", *(n for n in DETECTION.names or () if n not in BOX_COLUMNS)]


def extract(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `tracks/VIDEO.h5` for each of `videos`, and `tracks.csv` for all of them."""
    result = run(Extract, config, force, shard)
    return result if shard else replace(result, outputs=[config.output / "tracks", *result.outputs])


class Extract(tracks.VideoStage):
    def __init__(self, config: HotspotConfig) -> None:
        self.config, self.recipe = config, tracks.table_recipe(config)
        refuse_to_overwrite([self.recipe.path], [*config.labels, *label_files(config, False)])
        self.videos = tracks.videos_under(config, "videos" if config.videos else "classify.videos")

    def prepare(self) -> Iterable[Batch]:
        yield tracks.extraction(self.config, self.videos)

    def gather(self, draft: Draft) -> Summary:
        videos = self.succeeded(self.videos).items()
        recipes = {name: tracks.tracks_recipe(self.config, path) for name, path in videos}
        write_frames(draft.path, [*TRACK_COLUMNS, "region"], _tables(self.config, recipes.values()))
        return {"videos": {name: ledger.require(each).summary for name, each in recipes.items()}}


def _tables(config: HotspotConfig, recipes: Iterable[Recipe]) -> Iterator[pd.DataFrame]:
    for video in (VideoTracks.read(recipe.path) for recipe in recipes):
        table = video.detections.sort_values(["frame", "track"])
        regions = Regions(config, video.name, video.frame_shape, video.offset)
        table["region"] = regions.names_at(table[CORNERS].to_numpy())
        yield table.assign(video=video.name, time=video.frames["time"].to_numpy()[table["frame"]])
