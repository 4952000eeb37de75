"""`hotspot classify`: give every track a label and probabilities."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.findings import Findings
from fusiontool.hotspot.guard.readings import Readings
from fusiontool.hotspot.guard.regions import check_cameras
from fusiontool.hotspot.labels.coco import write_coco
from fusiontool.hotspot.labels.read import label_files
from fusiontool.hotspot.methods import lacks_model
from fusiontool.hotspot.recurrence import SITE_COLUMNS
from fusiontool.hotspot.reports.events import events_page
from fusiontool.hotspot.reports.maps import draw_map
from fusiontool.hotspot.reports.portraits import Footage
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tasks.predictions import Predictor
from fusiontool.hotspot.tasks.readings import guarding, readings_recipe
from fusiontool.hotspot.tasks.trained import TrainedModel, unseen_labels
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.hotspot.trends import PEAK_COLUMNS, peaks_over_time
from fusiontool.hotspot.video.read import open_video
from fusiontool.runner import Batch, Draft, Recipe, Result, Shard, Summary, ledger, run
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.outputs import refuse_to_overwrite, write_json
from fusiontool.runtime.parallel import SameThread, thread_pool
from fusiontool.runtime.progress import log, progress
from fusiontool.runtime.tables.write import write_frames

ALWAYS_WRITTEN = ("events.csv", "boxes.csv", "recurrence.csv", "blind.csv", "events.html")

# File systems end at 255 bytes, and quoting makes six of one Cyrillic letter.
LONGEST_MAP_NAME = 200


def classify(
    config: HotspotConfig,
    force: bool = False,
    model: Path | None = None,
    online: bool = False,
    shard: Shard | None = None,
) -> Result:
    """Write `events.csv`, `boxes.csv`, `events.html` and the maps of where hot spots recur.

    It extracts what is not yet extracted. `model` is the folder of any trained model, by default
    this config's own. `online` also replays the videos causally, and writes `alarms.csv` and
    `timing.json`. Videos that have labels are scored in `scores.json`, unless the model was trained
    on their discharge. With `online` or regions it needs no model.
    """
    return run(Classify, config, force, shard, model=model, online=online)


class Classify(tracks.VideoStage):
    def __init__(self, config: HotspotConfig, model: Path | None, online: bool) -> None:
        self.videos = tracks.videos_under(config, "classify.videos")
        check_cameras(config, self.videos)
        does_without = (online or config.regions) and lacks_model(config, model)
        trained = None if does_without else TrainedModel.find(config, model)
        self.config = config = trained.config if trained else config
        self.labels = unseen_labels(config, trained, self.videos)
        self.predictor = Predictor(config, trained, self.videos)
        self.has_alarms = online or self._has_current_replays()

        outputs = [*ALWAYS_WRITTEN]
        keys = ["train.names", "classify.clips", "classify.coco"]
        if self.has_alarms:
            outputs += ["alarms.csv", "timing.json"]
            keys += ["alarm"]
        if config.regions:
            outputs += ["regions.csv", "region_trends.csv"]
        if self.labels:
            outputs += ["scores.json"]
            keys += ["seed", "train.unlabelled", "label_names"]
        if config.classify.coco:
            outputs += ["boxes.coco.json"]
        if config.classify.clips:
            outputs += [f"clips/{name}.mp4" for name in self.videos]
        refuse_to_overwrite([config.output / name for name in outputs], config.labels)
        files = label_files(config, required=False)
        self.recipe = Recipe("hotspot classify", 3, config, outputs, keys, files)

    def _has_current_replays(self) -> bool:
        """Whether an online run's replays are all current. A plain run then keeps its alarms."""
        earlier = ledger.stored(Recipe("hotspot classify", 0, self.config, ALWAYS_WRITTEN))
        if not earlier or "alarms.csv" not in earlier.outputs:
            return False
        return all(ledger.current(self.predictor.replay_recipe(name)) for name in self.videos)

    def prepare(self) -> Iterable[Batch]:
        return [guarding(self.config, self.videos), *self.predictor.batches(self.has_alarms)]

    def gather(self, draft: Draft) -> Summary:
        config, videos = self.config, self.succeeded(self.videos)
        readings = {n: Readings.read(readings_recipe(config, p).path) for n, p in videos.items()}
        predictions = self.predictor.read(videos, self.has_alarms)
        findings = Findings.of(config, self.labels, readings, *predictions)
        for video, why, first, *_ in findings.blind.drop_duplicates("video").itertuples(
            index=False
        ):
            log.warning("%s: the camera was %s at frame %d. See blind.csv.", video, why, first)
        self._write_tables(draft, findings)
        maps = {found.camera: draw_map(found) for found in findings.maps if len(found.sites)}
        names = list(map(_map_name, maps))
        for name, png in zip(names, maps.values(), strict=True):
            (draft / name).write_bytes(png)
        footage = Footage(config, videos)
        events_page(findings, maps, footage).write(draft / "events.html", draft.record)
        if self.config.classify.clips:
            self._write_clips(draft, findings)
        return {**findings.summary(), "maps": names}

    def _write_tables(self, draft: Draft, findings: Findings) -> None:
        events, videos, online = findings.events, findings.videos, findings.online
        write_frames(draft / "events.csv", list(events), [events])
        write_frames(draft / "boxes.csv", [*BOX_COLUMNS, "label"], map(findings.boxes_of, videos))
        write_frames(draft / "recurrence.csv", SITE_COLUMNS, (each.sites for each in findings.maps))
        write_frames(draft / "blind.csv", list(findings.blind), [findings.blind])
        if self.config.regions:
            peaks = (peaks_over_time(video, findings.readings[video.name]) for video in videos)
            write_frames(draft / "regions.csv", PEAK_COLUMNS, peaks)
            write_frames(draft / "region_trends.csv", list(findings.trends), [findings.trends])
        if self.config.classify.coco:
            boxes = ((video.name, video.frame_shape, findings.boxes_of(video)) for video in videos)
            write_coco(draft / "boxes.coco.json", boxes)
        if online:
            write_frames(draft / "alarms.csv", list(online.alarms), [online.alarms])
            write_json(draft / "timing.json", online.timing)
        if self.labels:
            scores = {"tracks": findings.scores, "alarms": online and online.scores}
            write_json(draft / "scores.json", scores)

    def _write_clips(self, draft: Draft, findings: Findings) -> None:
        from fusiontool.hotspot.reports.clips import write_clip

        def render(found: VideoTracks) -> None:
            alarms, target = {}, draft / f"clips/{found.name}.mp4"
            if online := findings.online:
                own = online.alarms[online.alarms["video"] == found.name]
                alarms = own.groupby("track")["frame"].min().to_dict()
            with open_video(self.videos[found.name], config.video, config.frame_rate) as video:
                frames = chain.from_iterable(video.batches(SameThread()))
                write_clip(target, frames, found, findings.labels_of(found), alarms, advance)

        config, length = self.config, sum(len(video.frames) for video in findings.videos)
        with progress("Rendering clips", length) as advance, thread_pool(draft.cpus) as pool:
            list(pool.map(render, findings.videos))


def _map_name(camera: str) -> str:
    name = quote(camera, safe=" ()")
    if len(name) > LONGEST_MAP_NAME:
        name = f"{name[:LONGEST_MAP_NAME]} {short_name(camera)}"
    return f"maps/{name}.png"
