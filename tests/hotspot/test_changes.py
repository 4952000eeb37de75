"""The change channel, on a wall whose texture hides faint spots from a single frame."""

import cv2
import h5py
import numpy as np
import pytest

from fusiontool.hotspot.config import DetectConfig, TrackConfig
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower
from fusiontool.hotspot.tracking.heating import SUSPECT_HEATING
from tests.hotspot.scenes import TILED_NOISE, TILED_SHAPE, blob, counts, tiled_wall, wall


def heated(tracks):
    """The first frame and the place of each track that keeps brightening."""
    rows = tracks[tracks["heating"] >= SUSPECT_HEATING].groupby("track")
    return rows.agg({"frame": "min", "x": "median", "y": "median"}).to_numpy().tolist()


@pytest.mark.parametrize(("x", "y"), [(40, 40), (48, 64), (110, 90), (120, 96)])
@pytest.mark.parametrize("disturbed", [False, True])
def test_a_faint_spot_gets_its_own_track_on_a_tile_an_edge_or_a_glow(extract, x, y, disturbed):
    spot = blob(x, y, (25 if disturbed else 10) * TILED_NOISE)
    tracks = extract(tiled_wall(150, 0, lambda frame: spot * (frame >= 55), disturbed))
    ((first, *place),) = heated(tracks)
    assert 55 < first <= 65
    assert place == pytest.approx([x + 0.5, y + 0.5], abs=2)


def test_shake_elms_speckle_and_a_gain_step_heat_nothing(extract):
    assert heated(extract(tiled_wall(400, disturbed=True))) == []


def test_a_glint_that_comes_into_focus_heats_nothing(extract):
    blurred, sharp = blob(40, 40, 1000, 2), blob(40, 40, 1000 * (2 / 1.8) ** 2, 1.8)
    frames = tiled_wall(120, 0, lambda frame: sharp if frame >= 60 else blurred)
    assert heated(extract(frames)) == []


def test_the_shake_is_measured_to_a_fraction_of_a_pixel(extract, project):
    shifts = np.random.default_rng(0).uniform(-3, 3, (40, 2)) * (np.arange(40) > 10)[:, None]
    frames = [
        cv2.warpAffine(frame, np.column_stack([np.eye(2), shift]), TILED_SHAPE[::-1])
        for frame, shift in zip(tiled_wall(40), shifts, strict=True)
    ]
    extract(np.array(frames))
    with h5py.File(project.output / "tracks" / "video.h5") as file:
        found = np.column_stack([file["frames"]["shift_x"], file["frames"]["shift_y"]])
    np.testing.assert_allclose(found, shifts, atol=0.1)


def test_a_rise_over_20_seconds_is_not_absorbed(extract):
    spot = blob(40, 40, 20 * TILED_NOISE)
    tracks = extract(tiled_wall(2100, 0, lambda frame: spot * max(frame - 100, 0) / 2000))
    firsts, *places = np.transpose(heated(tracks))
    assert firsts.min() <= 1100
    np.testing.assert_allclose(places, 40, atol=8)
    assert tracks["heating"][tracks["frame"] == 2099].max() > 20


def test_a_gain_step_past_a_power_of_two_heats_nothing(extract):
    frames = tiled_wall(80).astype(float)
    frames *= 2000 / frames.max() * np.where(np.arange(80) < 40, 1, 1.25)[:, None, None]
    assert heated(extract(counts(frames))) == []


def test_a_tracked_glow_that_begins_to_heat_is_judged_anew(extract):
    glow = blob(110, 90, 1, 9)
    tracks = extract(tiled_wall(120, 0, lambda frame: glow * 30 * np.clip(frame - 70, 0, 20)))
    (number,) = tracks["track"][tracks["heating"] >= SUSPECT_HEATING].unique()
    assert 70 < tracks["frame"][tracks["track"] == number].min() < 80
    assert tracks["frame"].min() == 0


def test_a_spot_is_found_soon_after_the_plasma_has_started(extract):
    time, spot = np.arange(300)[:, None, None], blob(40, 40, 40 * TILED_NOISE)
    light = (1 - 0.95 * np.exp(-time / 5)) * (1 + 0.15 * np.sin(time / 30))
    start = blob(60, 60, 900, 40) * np.exp(-time / 12)
    frames = tiled_wall(300) * light + start + spot * (time >= 250)
    ((first, *_),) = heated(extract(counts(frames)))
    assert 250 < first <= 260


@pytest.mark.parametrize("before", [1000, 0])
def test_one_of_a_crowd_that_grows_or_appears_is_no_scenery(before):
    follow, tracks = Follower(detect := Detector(DetectConfig(), (360, 500)), TrackConfig()), []
    for index, frame in enumerate(wall(110)):
        own = before if index < 60 else 1000 + 1.5 * before
        for x in range(100, 300, 30):
            frame[100:112, x : x + 12] += own if x == 160 else 1000
        # As when an evolving plasma blinds the change channel.
        follow.changes.plasma._held_mismatch = float(index > 5)
        tracks.append(follow(pixels := counts(frame), index / 100, detect(pixels)).confirmed)
    assert tracks[59] == []
    assert [track.detection[0] for track in tracks[-1]] == [160]


def test_burnt_in_letters_do_not_crowd_the_tracks_and_a_lone_steady_spot_stays(extract):
    frames = wall(60)
    text = cv2.putText(np.zeros(frames.shape[1:], "u1"), "SHOT 25341 KSTAR", (90, 80), 0, 0.8, 1, 2)
    frames[:, text > 0] = 4095
    frames[:, 280:292, 240:252] += 2000
    tracks = extract(counts(frames))
    rows = tracks.groupby("track")["y"].median()
    assert (rows < 100).sum() <= 1
    assert rows[rows > 100].tolist() == pytest.approx([286], abs=1)
