"""The detector and tracker on scenes with known contents."""

import cv2
import numpy as np
import pytest

from fusiontool.hotspot.config import DetectConfig, TrackConfig
from fusiontool.hotspot.tracking.blobs import Detection
from fusiontool.hotspot.tracking.crops import Patch, Reservoir
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.tracker import Tracker
from tests.hotspot.scenes import COLUMNS, ROWS, arc, counts, line, spot, wall, write_stack


def box(rows):
    return rows[["x0", "y0", "x1", "y1"]].median().tolist()


@pytest.mark.parametrize("corner", [(100, 200), (101, 203)])
@pytest.mark.parametrize(
    ("bits", "level", "noise", "height"), [(8, 34, 3, 186), (12, 600, 28, 400), (16, 9e3, 400, 6e3)]
)
def test_a_steady_tiny_spot_is_one_track_on_any_camera(extract, corner, bits, level, noise, height):
    (y, x), frames = corner, wall(12, level, noise, stripes=0.6 * noise)
    frames[:, y : y + 4, x : x + 4] += height
    tracks = extract(counts(frames, bits))
    assert tracks.frame.tolist() == list(range(12))
    assert tracks.track.nunique() == 1
    assert box(tracks) == [x, y, x + 4, y + 4]
    assert tracks.noise.median() == pytest.approx(noise, rel=0.3)
    assert tracks.time.iloc[-1] == pytest.approx(0.11)


def test_an_arc_that_fades_in_is_one_track_and_the_spot_beside_it_another(extract):
    fade = np.minimum(np.arange(40) / 25, 1)[:, None, None]
    tracks = extract(counts(wall(40) + fade * arc() + (fade > 0.5) * spot(250, 248)))
    first, second = (box(rows) for _, rows in tracks.groupby("track"))
    assert first[2] - first[0] == pytest.approx(318, abs=8)
    assert second == pytest.approx([216, 226, 285, 271], abs=3)


@pytest.mark.parametrize("length", [0, 13, 45])
def test_a_streak_at_45_px_a_frame_is_one_track(extract, length):
    frames = wall(14) + spot(300, 100)
    for k in range(10):
        x, y = 20 + 43 * k, 150 + 13 * k
        frames[2 + k] += line((x, y), (x + length + 1, y + round(0.3 * length)), 1500 * 0.88**k)
    tracks = extract(counts(frames))
    assert tracks.groupby("track").size().tolist() == [14, 10]


def test_hot_pixels_speckles_stripes_and_faulty_frames_are_no_events(extract):
    rng, frames = np.random.default_rng(1), wall(60, stripes=30)
    frames[:, rng.integers(0, ROWS, 60), rng.integers(0, COLUMNS, 60)] = 4095
    frames[:, 50, 60:62] = 4095
    frames[:, :, 311] += 900
    frames[:, :, 120:123] += 300
    frames[:, 200:202] += 250
    for frame in frames:
        for y, x in rng.integers(0, [ROWS, COLUMNS], (2, 2)):
            frame[y : y + 3, x : x + 3] += 2000
    frames[10] += 2500
    frames[20], frames[30:33], frames[40] = 4095, 0, rng.uniform(0, 4095, (ROWS, COLUMNS))
    tracks = extract(counts(frames))
    assert tracks.empty
    assert list(tracks)[:7] == ["video", "frame", "track", "x0", "y0", "x1", "y1"]


def test_a_track_survives_flashes_and_dark_frames(extract):
    frames = wall(40) + spot(200, 120)
    frames[8], frames[15:25] = 4095, 0
    frames[30] *= 3
    tracks = extract(counts(frames))
    assert tracks.track.nunique() == 1
    assert (tracks.frame.min(), tracks.frame.max()) == (0, 39)


@pytest.mark.parametrize(
    "corners",
    [
        (0, 0, 64, 41),
        (0, 100, 67, 248),
        (200, 0, 310, 60),
        (150, 90, 330, 250),
        (40, 170, 460, 180),
    ],
)
def test_bright_events_at_the_edge_or_of_any_size_are_one_track(extract, corners):
    (x0, y0, x1, y1), frames = corners, wall(4)
    frames[:, y0:y1, x0:x1] += 3200
    tracks = extract(counts(frames))
    assert len(tracks) == 4
    assert box(tracks) == pytest.approx(corners, abs=2)


def test_a_tiny_spot_keeps_its_track_when_a_large_one_lights_up_beside_it(extract):
    frames = wall(12)
    frames[:, 148:152, 294:298] += 2000
    frames[5:] += spot(250, 150, 3200)
    assert extract(counts(frames)).groupby("track").size().tolist() == [12, 7]


def test_the_rim_of_a_small_round_field_is_no_event(extract):
    y, x = np.indices((ROWS, COLUMNS))
    assert extract(counts(wall(4) * (np.hypot(y - 180, x - 250) < 150))).empty


def test_masked_events_are_ignored(extract, project):
    mask = np.full((ROWS, COLUMNS), 255, "u1")
    mask[:, :150] = 0
    cv2.imwrite(project.folder / "mask.png", mask)
    frames = counts(wall(4) + spot(90, 150) + spot(250, 150) + spot(400, 150))
    tracks = extract(frames, detect={"mask": "mask.png", "ignore": [[340, 100, 460, 200]]})
    assert tracks.x.tolist() == pytest.approx([250.5] * 4, abs=0.5)
    cv2.imwrite(project.folder / "mask.png", mask[:100])
    assert "500 x 100" in project.refused("hotspot extract")


def test_masks_are_in_the_sensors_pixels(extract, project):
    mask = np.full((ROWS + 100, COLUMNS + 200), 255, "u1")
    mask[:, 200:350] = 0
    cv2.imwrite(project.folder / "mask.png", mask)
    frames = counts(wall(4) + spot(90, 150) + spot(250, 150) + spot(400, 150))
    detect = {"mask": "mask.png", "ignore": [[540, 200, 660, 300]]}
    tracks = extract(frames, detect=detect, video={"offset": [200, 100]})
    assert tracks.x.tolist() == pytest.approx([250.5] * 4, abs=0.5)


def test_noise_that_is_clipped_at_black_is_no_event(extract):
    frames = np.random.default_rng(0).normal(-2, 3, (60, 200, 240))
    assert extract(counts(frames, 8)).empty


def test_a_hail_of_neutron_hits_is_no_event(extract):
    rng, frames = np.random.default_rng(0), wall(60)
    for frame in frames:
        for y, x, height, width in rng.integers([0, 0, 2, 2], [ROWS, COLUMNS, 5, 5], (40, 4)):
            frame[y : y + height, x : x + width] += rng.uniform(500, 3000)
    assert extract(counts(frames)).empty


def test_debris_that_shows_in_every_other_frame_is_one_track(extract):
    frames = wall(24)
    for frame in range(2, 22, 2):
        frames[frame] += spot(40 + 12 * frame, 100 + 3 * frame, 1500, (4, 4))
    assert extract(counts(frames)).groupby("track").size().tolist() == [10]


@pytest.mark.parametrize("end", [(400, 100), (400, 137), (330, 300), (230, 310)])
def test_a_line_one_pixel_wide_is_one_track(extract, end):
    frames = wall(4) + cv2.line(np.zeros((ROWS, COLUMNS), "f4"), (200, 100), end, 2000)
    tracks = extract(counts(frames))
    assert len(tracks) == 4
    assert box(tracks) == pytest.approx([200, 100, *end], abs=4)


@pytest.mark.parametrize(("level", "noise", "shows"), [(0, 0.4, "black"), (900, 0, "constant")])
def test_a_blank_video_is_named(project, level, noise, shows):
    write_stack(project.folder / "blank.h5", counts(wall(5, level, noise, 0)))
    result = project.configure(videos="blank.h5").invoke("hotspot extract")
    assert f"blank is {shows} throughout" in result.stderr
    assert project.run("hotspot extract")["videos"]["blank"]["shows"] == shows


def test_a_crowded_frame_keeps_its_brightest_events_and_is_flagged():
    frame = wall(1)[0]
    for y, x in np.ndindex(12, 17):
        frame[30 * y + 8 : 30 * y + 14, 29 * x + 8 : 29 * x + 14] += 3000 if y == 5 else 1000
    events = Detector(DetectConfig(max_per_frame=17), (ROWS, COLUMNS))(counts(frame))
    assert events.capped
    assert {Detection(*row).y0 for row in events.detections} == {158}


def detections(*centres):
    rows = [
        Detection(x - 3, y - 3, x + 3, y + 3, x, y, 36, 1e4, 500, 20, 6, 6, 0) for x, y in centres
    ]
    return np.array(rows, dtype=float)


def test_linking_is_optimal_not_greedy():
    tracker = Tracker(TrackConfig())
    for frame in range(3):
        tracker.update(frame, detections((100, 50), (112, 50)))
    seen, _ = tracker.update(3, detections((120, 50), (108, 50)))
    assert {track.number: Detection(*track.detection).x for track in seen} == {0: 108, 1: 120}


@pytest.mark.parametrize(("max_gap", "numbers"), [(1, {0, 1}), (2, {0})])
def test_gaps_count_by_frame_number(max_gap, numbers):
    tracker = Tracker(TrackConfig(max_gap=max_gap))
    steps = (tracker.update(frame, detections((9, 9))) for frame in (0, 1, 2, 3, 6, 7))
    assert {step.seen[0].number for step in steps} - {None} == numbers


def test_crossing_streaks_keep_their_identity():
    tracker = Tracker(TrackConfig())
    for k in range(11):
        seen, _ = tracker.update(k, detections((40 * k, 20 * k), (40 * k, 203 - 20 * k)))
    assert {track.number: Detection(*track.detection).y for track in seen} == {0: 200, 1: 3}


def test_a_pellet_does_not_carry_away_the_track_of_a_spot_that_it_leaves(extract):
    frames = wall(50)
    frames[:20] += spot(200, 180, 2000, (8, 8))
    for step in range(25):
        frames[21 + step] += spot(200 + 4 * step, 180, 2000, (8, 8))
    travel = extract(counts(frames)).groupby("track")["x"].agg(np.ptp)
    assert travel[0] < 15
    assert travel[1] > 75


def test_a_pellets_track_does_not_wait_for_a_spot_where_it_vanished(extract):
    frames = wall(50)
    for step in range(20):
        frames[step] += spot(200 + 3 * step, 180, 2000, (8, 8))
    frames[35:] += spot(260, 180, 2000, (8, 8))
    assert extract(counts(frames)).groupby("track")["frame"].min().tolist() == [0, 35]


@pytest.mark.parametrize("length", [2, 5, 32, 33, 67, 1200])
def test_crops_are_equispaced_in_bounded_memory(length):
    reservoir = Reservoir(32)
    for frame in range(length):
        reservoir.add(Patch(frame, 0, 0, (0, 0, 1, 1), np.empty(0)))
    frames = [patch.frame for patch in reservoir.equispaced(5)]
    assert (frames[0], frames[-1]) == (0, length - 1)
    assert np.abs(frames - np.linspace(0, length - 1, 5)).max() <= 0.5 + length // 33 * 1.03
    assert len(reservoir._held) <= 34


def test_a_crop_is_the_square_around_the_box_in_raw_counts():
    frame = counts(wall(1))[0]
    patch = Patch.cut(0, frame, np.array([200.0, 110, 240, 130]))
    np.testing.assert_array_equal(patch.square(40), frame[100:140, 200:240])
