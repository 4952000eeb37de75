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
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import atomic, prepare_outputs, require_space
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, create_hdf5, current, recorded, stamp
from fusiontool.runtime.result import Result
from fusiontool.runtime.seeds import random_stream
from fusiontool.runtime.tables.write import write_table

RECORD = "provenance.json"


@stage
def simulate(config: HotspotConfig, force: bool = False) -> Result:
    """Write the folder `simulated`: an EDICAM file per camera and discharge, and `labels.csv`."""
    folder, settings = config.output / "simulated", config.simulate
    prepare_outputs([folder])
    record = Provenance.of("hotspot simulate", config, ("seed", "simulate"))
    takes = list(product(range(1, settings.discharges + 1), range(1, settings.cameras + 1)))
    files = [folder / "labels.csv", *(folder / f"{_name(config.seed, *take)}.h5" for take in takes)]
    if not force and (stored := current(record, folder / RECORD, *files)):
        return Result([folder], stored.summary, skipped=True)
    _refuse_to_remove_other_files(folder)
    size = 2 * len(takes) * settings.frames * settings.width * settings.height
    require_space(folder, size, "Lower simulate.frames or simulate.cameras.")

    with atomic(folder) as draft, thread_pool(config.jobs) as pool:
        draft.mkdir()
        rows = []
        with progress("Rendering videos", len(takes)) as advance:
            for labels in pool.map(lambda take: _render(config, record, draft, *take), takes):
                rows += labels
                advance(1)
        objects = Counter({(row[0], row[2]): row[-1] for row in rows}.values())
        summary = {"simulated_videos": len(takes), "objects": {c: objects[c] for c in CLASSES}}
        with recorded(draft / RECORD, record.with_summary(summary)):
            write_table(draft / "labels.csv", [*BOX_COLUMNS, "label"], rows)
    return Result([folder], summary)


def _name(seed: int, discharge: int, camera: int) -> str:
    """Each seed has a day of its own, so that its discharges are not taken for another's."""
    day = date(2030, 1, 1) + timedelta(days=seed % 1_000_000)
    return f"{day:%Y%m%d}.{discharge:03d}_SIM{camera:02d}"


def _refuse_to_remove_other_files(folder: Path) -> None:
    ours = {folder / "labels.csv", folder / RECORD, *folder.glob("*.???_SIM??.h5")}
    for path in folder.glob("*"):
        if path not in ours or not (folder / RECORD).exists():
            raise InputError(f"{folder} would be replaced, but {path} is not simulated. Move it.")


def _render(
    config: HotspotConfig, record: Provenance, folder: Path, discharge: int, camera: int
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
        stamp(file, record)
    return [(name, *row) for row in sorted(label_rows(view, events, light))]
