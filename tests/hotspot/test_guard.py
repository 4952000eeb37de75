"""Regions, their limits, and the camera's health."""

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import median_filter

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.alarm import Alarm, Cleared, Moment
from fusiontool.hotspot.guard.guard import Guard, Sight
from fusiontool.hotspot.guard.regions import Regions
from tests.hotspot.scenes import TILED_SHAPE, blob, counts, tiled_wall, timed_scene, write_stack

WHOLE = [0, 0, *TILED_SHAPE[::-1]]


def guarded(frames, kind, rate=100, **region):
    config = HotspotConfig(output=".", regions={"r": {"box": WHOLE, **region}} if region else {})
    guard = Guard(config, "v", frames[0], (0, 0), has_clock=True)
    found = [each for k, frame in enumerate(frames) for each in guard(frame, Moment(k, k / rate))]
    return [each for each in found if isinstance(each, kind)]


def noise(frames, level, deviation):
    return np.random.default_rng(0).normal(level, deviation, (frames, *TILED_SHAPE))


def test_bad_pixels_neutron_hits_and_a_faulty_frame_pass_no_limit():
    frames, rng = tiled_wall(80), np.random.default_rng(0)
    frames[:, 50, 50] = frames[:, :2, :1] = frames[:, 70:72, 30:32] = frames[:, :, 99] = 4095
    for frame, (y, x) in zip(frames[:35], rng.integers(100, size=(35, 2)), strict=True):
        frame[y : y + 4, x : x + 5] = 4095
    frames[40] = 4000
    assert not guarded(frames, Alarm, limit=2800, rise_limit=4000)
    frames[60:, 10:13, 120:123] = 2801
    (alarm,) = guarded(frames, Alarm, limit=2800)
    assert (alarm.frame, alarm.peak, alarm.x0, alarm.y1) == (61, 2801, 120, 13)


def test_limits_in_kelvin_with_missing_pixels():
    heating = 300 * np.clip(np.arange(200) / 100 - 0.5, 0, 1)[:, None, None] * blob(80, 60, 1, 20)
    frames = (noise(200, 400, 1) + heating).astype("f4")
    frames[:, 59:62, 70], frames[:, :30] = np.nan, np.nan
    rise, level = guarded(frames, Alarm, limit=640, rise_limit=150)
    assert (rise.exceeds, rise.frame) == ("rise", pytest.approx(56, abs=2))
    assert (level.exceeds, level.frame) == ("level", pytest.approx(131, abs=1))
    (cleared,) = guarded(frames, Cleared, limit=640, rise_limit=150)
    assert (cleared.alarm, cleared.moment.frame) == (rise, pytest.approx(166, abs=2))
    assert not guarded(frames, Alarm, limit=720, rise_limit=340)


def test_a_black_camera_clears_no_alarm_and_its_return_is_no_rise():
    frames = tiled_wall(100)
    frames[30:70] = 0
    (alarm,) = guarded(frames, Alarm | Cleared, limit=1500, rise_limit=1000)
    assert alarm.exceeds == "level"


def test_what_rose_slowly_behind_a_frozen_picture_is_no_rise():
    frames = tiled_wall(100) + 5 * np.arange(100, dtype="u2")[:, None, None]
    frames[30:70] = frames[29]
    assert not guarded(frames, Alarm, rise_limit=800)
    assert guarded(frames, Alarm, rise_limit=400)


def test_a_polygon_and_a_mask_lie_in_the_sensors_pixels(tmp_path):
    mask = np.zeros((100, 100), "u1")
    mask[30:34, 20:26] = 255
    cv2.imwrite(tmp_path / "m.png", mask)
    shapes = {
        "all": {"box": [0, 0, 999, 999]},
        "corner": {"polygon": [[10, 20], [40, 20], [10, 50]]},
        "tile": {"mask": tmp_path / "m.png"},
        "elsewhere": {"box": [0, 0, 5, 5], "camera": "cam1"},
    }
    regions = Regions(HotspotConfig(output=".", regions=shapes), "7_cam10", (40, 50), (10, 20))
    assert [each.box for each in regions.all] == [(0, 0, 50, 40), (0, 0, 31, 31), (10, 10, 16, 14)]
    boxes = np.array([[9, 9, 13, 13], [0, 0, 4, 4], [20, 20, 24, 24]])
    assert regions.names_at(boxes) == ["tile", "corner", "all"]


@pytest.mark.parametrize(
    "dark",
    [
        counts(noise(60, 290, 28)),
        counts(noise(60, 2.4, 0.5), bits=8),
        counts(noise(60, -2.5, 1), bits=8),
        counts(noise(60, -3.5, 1)),
        noise(60, 300, 0.05).astype("f4"),
    ],
    ids=["pedestal", "two levels", "clipped", "clipped but for a few", "kelvin"],
)
def test_darkness_before_and_after_the_plasma_is_no_fault(dark):
    lit = dark + (tiled_wall(60) // 16).astype(dark.dtype)
    assert not guarded(np.concatenate([dark, lit, dark]), Sight)


@pytest.mark.parametrize("rate", [10, 25, 100, 1000])
@pytest.mark.parametrize(
    ("why", "pixel_type", "value"),
    [
        ("frozen", "u2", None),
        ("black", "u2", 0),
        ("black", "u2", 100),
        ("black", "f4", np.nan),
        ("saturated", "u2", 4095),
        ("saturated", "f4", 3273.15),
    ],
)
def test_a_fault_shows_within_a_quarter_second(rate, why, pixel_type, value):
    frames = np.repeat(tiled_wall(20).astype(pixel_type), [1] * 19 + [rate // 2], axis=0)
    frames[20:] = frames[20:] if value is None else value
    frames[:, 5, 5] = 60_000
    if why != "black":
        # A burnt-in clock goes on running.
        frames[:, :6, 20:32] = np.arange(len(frames))[:, None, None] % 2 * 4095
    (sight,) = guarded(frames, Sight, rate)
    assert sight.why == why
    assert 0 < sight.moment.time - 20 / rate <= 0.25


def test_a_region_with_a_limit_but_no_values_is_blind():
    frames = noise(40, 400, 1).astype("f4")
    frames[10:, :30, :30] = np.nan
    assert [each.why for each in guarded(frames, Sight, box=[5, 5, 20, 20], limit=900)] == ["black"]


def test_a_spot_that_turns_nan_above_the_cameras_range_is_not_taken_for_cool():
    heating = np.r_[0:60, 60:0:-1][:, None, None] * blob(80, 60, 20, 10)
    frames = (noise(120, 400, 1) + heating).astype("f4")
    frames[frames > 1000] = np.nan
    blind, seeing = guarded(frames, Sight, limit=1200)
    assert (blind.why, blind.moment.frame) == ("black", pytest.approx(47, abs=3))
    assert (seeing.why, seeing.moment.frame) == (None, pytest.approx(95, abs=3))


@pytest.mark.parametrize("value", [0, 4095])
def test_what_heats_while_a_camera_is_blind_alarms_when_it_sees_again(project, value):
    def spots(frame):
        return blob(45, 40, 1200) * (frame >= 30) + blob(120, 30, 1200) * (frame >= 70)

    frames = tiled_wall(160, added=spots)
    frames[60:100] = value
    write_stack(project.folder / "v.h5", frames)
    project.configure(videos="v.h5", frame_rate=100).run("hotspot classify --online")
    alarms = pd.read_csv(project.output / "alarms.csv")
    assert (alarms["x0"] // 20).tolist() == [1, 5]
    assert 100 < alarms["frame"].iloc[1] < 125
    assert alarms["cleared_frame"].isna().all()


def test_a_camera_that_is_black_from_the_start_is_blind():
    assert [sight.why for sight in guarded(np.zeros((30, 64, 64), "u2"), Sight)] == ["black"]


@pytest.mark.parametrize("name", ["mast_discharge.h5", "mast_discharge.gif"])
def test_a_measured_discharge_is_not_blind(project, measured, name):
    project.configure(videos=str(measured / "video" / name), frame_rate=10)
    assert project.run("hotspot classify --online")["blind"] == {}


def test_plasma_light_that_only_reaches_into_a_region_is_no_hot_spot(project, measured):
    regions = {"wall": {"box": [10, 40, 50, 80], "limit": 110}}
    project.configure(videos=str(measured / "video" / "mast_discharge.h5"), regions=regions)
    summary = project.run("hotspot classify")
    assert summary["over_limit"] == {"mast_discharge": ["wall"]}
    assert summary["videos"]["mast_discharge"]["hot_spot"] == 0


def test_classify_writes_peaks_and_their_trend_and_new_regions_keep_the_tracks(project):
    for shot, height in ((9999, 500), (10000, 1000), (10001, 2000)):
        frames = tiled_wall(50, added=lambda k, peak=height: blob(45, 40, peak) * (k >= 30))
        write_stack(project.folder / f"shot{shot}_cam1.h5", frames)
    regions = {"=target": {"box": [20, 20, 70, 60], "limit": 2000}}
    project.configure(videos="*.h5", frame_rate=100, regions=regions).run("hotspot classify")
    peaks = pd.read_csv(project.output / "regions.csv").query("video == 'shot10001_cam1'")
    lasting = median_filter(np.minimum(frames[1:], frames[:-1]), (1, 3, 3))
    np.testing.assert_array_equal(peaks["peak"], [np.nan, *lasting[:, 20:60, 20:70].max((1, 2))])
    trends = pd.read_csv(project.output / "region_trends.csv")
    assert trends["discharge"].tolist() == [9999, 10000, 10001]
    assert trends["peak"].is_monotonic_increasing
    assert trends["alarms"].tolist() == [0, 0, 1]
    assert set(trends["region"]) == {"'=target"}

    tracks = project.output / "tracks" / "shot9999_cam1.h5"
    written = tracks.stat().st_mtime_ns
    project.configure(videos="*.h5", frame_rate=100, regions={"left": {"box": [0, 0, 80, 128]}})
    assert project.run("hotspot classify")["over_limit"] == {}
    project.run("hotspot extract")
    table = pd.read_csv(project.output / "tracks.csv")
    assert ((table["region"] == "left") == (table["x0"] + table["x1"] < 160)).all()
    assert tracks.stat().st_mtime_ns == written


def test_no_model_can_veto_a_limit(project, temporal):
    write_stack(project.folder / "v.h5", timed_scene("v", light_seed=20, seed=20)[0])
    command = f"hotspot classify --online --model {temporal.output / 'model'}"
    keys = {"videos": "v.h5", "frame_rate": 100}
    before = project.configure(**keys).run(command)["videos"]["v"]["hot_spot"]
    regions = {"reflection": {"box": [180, 40, 230, 100], "limit": 1400}}
    summary = project.configure(**keys, regions=regions).run(command)
    assert summary["videos"]["v"]["hot_spot"] == before + 1
    (event,) = pd.read_csv(project.output / "events.csv").dropna(subset="region").itertuples()
    assert (event.label, event.alarm, event.p_hot_spot < 0.5) == ("hot_spot", "raised", True)
