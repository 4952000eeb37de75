"""`hotspot simulate`: render labelled videos to try the pipeline on."""

from collections import Counter
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from typing import Any

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.video.rough import RoughCamera, hard_events, roughened, with_elms
from fusiontool.hotspot.video.scene import make_events, make_view, plasma_light
from fusiontool.hotspot.video.simulate import Camera, film, label_rows, write_edicam
from fusiontool.runner import Draft, Recipe, Result, Stage, Summary, run
from fusiontool.runtime.hdf5 import create_hdf5
from fusiontool.runtime.outputs import require_space
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream
from fusiontool.runtime.tables.write import write_table


def simulate(config: HotspotConfig, force: bool = False) -> Result:
    """Write the folder `simulated`: an EDICAM file per camera and discharge, and `labels.csv`."""
    return run(Simulate, config, force)


class Simulate(Stage):
    def __init__(self, config: HotspotConfig) -> None:
        self.config = config
        self.recipe = Recipe("hotspot simulate", 1, config, ["simulated/"], ("seed", "simulate"))

    def gather(self, draft: Draft) -> Summary:
        config, settings, rows = self.config, self.config.simulate, []
        takes = list(product(range(1, settings.discharges + 1), range(1, settings.cameras + 1)))
        size = 2 * len(takes) * settings.frames * settings.width * settings.height
        require_space(self.recipe.path, size, "Lower simulate.frames or simulate.cameras.")
        with thread_pool(draft.cpus) as pool, progress("Rendering videos", len(takes)) as advance:
            for labels in pool.map(lambda take: _render(config, draft.path, *take), takes):
                rows += labels
                advance(1)
        write_table(draft.path / "labels.csv", [*BOX_COLUMNS, "label"], rows)
        objects = Counter({(row[0], row[2]): row[-1] for row in rows}.values())
        return {"simulated_videos": len(takes), "objects": {c: objects[c] for c in CLASSES}}


def _name(seed: int, discharge: int, camera: int) -> str:
    """Name a video as W7-X does. Each seed has its own day, so no two seeds share a discharge."""
    day = date(2030, 1, 1) + timedelta(days=seed % 1_000_000)
    return f"{day:%Y%m%d}.{discharge:03d}_SIM{camera:02d}"


def _render(
    config: HotspotConfig, folder: Path, discharge: int, camera: int
) -> list[tuple[Any, ...]]:
    """Write one video and return its labels. Cameras keep their view; discharges their light."""
    settings, name = config.simulate, _name(config.seed, discharge, camera)
    shape = (settings.height, settings.width)
    view = make_view(random_stream(config.seed, "view", camera), shape, settings.cue)
    light = plasma_light(random_stream(config.seed, "light", discharge), settings.frames)
    rng = random_stream(config.seed, "events", name)
    if settings.wall == "rough":
        view = roughened(random_stream(config.seed, "wall", camera), view)
        light = with_elms(random_stream(config.seed, "ELMs", discharge), light)
        events = [*make_events(rng, view, light), *hard_events(rng, view, light)]
        mount: Camera = RoughCamera(rng, settings.frames)
    else:
        events, mount = make_events(rng, view, light), Camera()
    with create_hdf5(folder / f"{name}.h5") as file:
        write_edicam(file, film(rng, view, events, light, mount), (*shape, settings.frames))
    return [(name, *row) for row in sorted(label_rows(view, events, light))]
