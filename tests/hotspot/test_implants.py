"""Implanted events, rough simulated walls, and what becomes of an alarm."""

from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.events import with_alarms
from fusiontool.hotspot.video.implants import LABELS, Wall, plan, usual_and_noise, with_implants
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.parallel import SameThread
from tests.hotspot.scenes import TILED_NOISE, TILED_SHAPE, tiled_wall, write_stack

FRAMES = tiled_wall(300)
LIGHT = 1 + 0.1 * np.random.default_rng(0).standard_normal(len(FRAMES))


@pytest.fixture
def implant(tmp_path):
    """Gives one implant of a kind, the wall, and what it added to each frame."""

    def implant(kind):
        write_stack(path := tmp_path / "video.h5", FRAMES)
        rng, watched = np.random.default_rng(3), np.ones(TILED_SHAPE)
        with open_video(path, VideoConfig(), 100) as video:
            usual, noise = usual_and_noise(video, len(FRAMES))
            wall = Wall(usual, noise, LIGHT, np.zeros((len(FRAMES), 2)), 4095, watched, 100)
            implants = plan(rng, wall, 1, {kind: 1})
            batches = with_implants(video, wall, implants, rng).batches(SameThread())
            return implants[0], wall, np.concatenate(list(batches)) - FRAMES.astype(float)

    return implant


@pytest.mark.parametrize("kind", LABELS)
def test_an_implant_adds_its_height_in_its_box_and_clips_at_full_scale(implant, kind):
    found, wall, added = implant(kind)
    assert wall.noise.mean() == pytest.approx(TILED_NOISE, rel=0.05)
    frame = found.event.peaks.argmax()
    x0, y0, x1, y1 = found.box(frame, TILED_SHAPE)
    assert added[frame, y0:y1, x0:x1].max() == added[frame].max()
    assert not added[found.event.peaks == 0].any()
    if kind == "saturating spot":
        assert (FRAMES + added).max() == 4095
    else:
        assert added[frame].max() == pytest.approx(found.event.peaks[frame], rel=0.15)


@pytest.mark.parametrize(("kind", "mirrors"), [("reflection", True), ("spot", False)])
def test_only_a_reflection_flickers_with_the_light(implant, kind, mirrors):
    found, _, added = implant(kind)
    frames = found.frames_over(found.event.peaks.max() / found.noise / 2)
    steps = np.diff(added.sum(axis=(1, 2))[frames]), np.diff(LIGHT[frames])
    assert (np.corrcoef(*steps)[0, 1] > 0.7) == mirrors


def test_a_rough_wall_is_textured_shakes_and_has_more_hot_spots(project):
    found = {}
    for wall in ("plain", "rough"):
        size = {"cameras": 1, "discharges": 1, "frames": 200, "width": 480, "height": 384}
        project.configure(videos="out/simulated", simulate={**size, "wall": wall})
        hot_spots = project.run("hotspot simulate")["objects"]["hot_spot"]
        project.run("hotspot extract")
        with h5py.File(next((project.output / "tracks").iterdir())) as file:
            frames = file["frames"][()]
        shake = np.quantile(np.abs(np.diff(frames["shift_x"])), 0.9)
        found[wall] = np.array([hot_spots, np.median(frames["texture"]), shake])
    assert (found["rough"] > [1, 2, 2] * found["plain"]).all()


@pytest.mark.parametrize(
    ("p_hot_spot", "heating", "mirroring", "unfamiliar", "alarm"),
    [
        (0.1, [5, 5], 0, False, "withdrawn"),
        (0.1, [30, 0], 0, False, "raised"),
        (0.001, [30, 0], 0, False, "withdrawn"),
        (0.001, [5, 5], 0, True, "raised"),
        (0.1, [30, 0], [0, 9], True, "withdrawn"),
        (0.1, [0, 30], [9, 0], True, "raised"),
    ],
)
def test_a_track_that_alarmed_is_hot_or_withdrawn(
    p_hot_spot, heating, mirroring, unfamiliar, alarm
):
    track = pd.DataFrame({"track": [0]})
    events = track.assign(label="no_hot_spot", p_hot_spot=p_hot_spot)
    rows = {"track": 0, "frame": 0, "heating": heating, "mirroring": mirroring, "heated": 0}
    frames = pd.DataFrame({"unfamiliar": [unfamiliar], "heating_limit": 20, "heated_limit": 1})
    found = with_alarms(events, SimpleNamespace(detections=pd.DataFrame(rows)), frames, track)
    label = "hot_spot" if alarm == "raised" else "no_hot_spot"
    assert found.loc[0, ["label", "alarm"]].tolist() == [label, alarm]
