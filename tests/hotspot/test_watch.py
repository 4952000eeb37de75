"""`watch` in a control room, through the installed command and with no model."""

import json
import os
import resource
import signal
import time
from datetime import UTC, datetime
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.live import backlog
from fusiontool.hotspot.live import camera as live_camera
from fusiontool.hotspot.stages.watch import watch
from fusiontool.hotspot.video.folders import Arrivals
from tests.hotspot.control_room import (
    alarms_in,
    camera,
    film,
    of_kind,
    stored_alarms,
    until,
    watching,
)
from tests.hotspot.scenes import TILED_SHAPE, blob, tiled_wall, write_stack

TARGET = {"box": [20, 20, 70, 60], "limit": 2000}
SIZE = {"height": TILED_SHAPE[0], "width": TILED_SHAPE[1]}
HARMLESS = tiled_wall(60)
# A spot in the target is hot in frames 40 to 69, and again from 110 on.
TWICE_HOT = tiled_wall(140, added=lambda k: blob(45, 40, 2500) * (40 <= k < 70 or k >= 110))


@pytest.fixture
def room(project):
    return project.configure(videos="*.h5", frame_rate=100, watch=SIZE, regions={"target": TARGET})


def piped(project, frames, *arguments, **options):
    with watching(project, *arguments, **options) as process:
        output, _ = process.communicate(frames.tobytes())
    return [json.loads(line) for line in output.splitlines()], process.returncode


def test_a_spot_alarms_clears_and_alarms_again_alike_live_and_stored(room):
    with watching(room, room.folder / "shot.h5") as process:
        film(room.folder / "shot.h5", TWICE_HOT)
        lines = until(process, "end")
        assert (process.wait(), process.ready["model"]) == (0, None)
    alarms = alarms_in(lines)
    limits, heating = (alarms[alarms["reason"] == each] for each in ("limit", "heating"))
    assert limits["frame"].tolist() == [41, 111]
    assert limits["cleared_frame"].iloc[0] == 80
    assert (heating["frame"] // 20).tolist() == [2, 5]
    assert heating["cleared_frame"].iloc[0] == 90
    assert set(alarms["region"]) == {"target"}
    assert alarms["peak"].between(2500, 3500).all()
    for line in lines:
        age = datetime.now(UTC) - datetime.fromisoformat(line["wall_time"])
        assert 0 <= age.total_seconds() < 300
        assert line["event"] in ("heartbeat", "end") or line["camera"] == "shot"

    assert room.run("hotspot classify --online")["over_limit"] == {"shot": ["target"]}
    pd.testing.assert_frame_equal(alarms, stored_alarms(room), atol=1e-4)
    (event,) = pd.read_csv(room.output / "events.csv").query("label == 'hot_spot'").itertuples()
    assert (event.region, event.alarm) == ("target", "raised")
    assert event.peak_level == pytest.approx(alarms["peak"].max(), rel=0.01)


def test_a_blind_camera_is_reported_live_and_stored(room):
    frames = tiled_wall(260)
    frames[20:60], frames[100:140], frames[180:220] = frames[19], 0, 4095
    lines, code = piped(room, frames, "--set", "regions=")
    found = [
        (line.get("why"), line["frame"]) for line in of_kind(lines, "blind", "no_longer_blind")
    ]
    assert [why for why, _ in found] == ["frozen", None, "black", None, "saturated", None]
    delays = np.subtract([frame for _, frame in found], range(20, 260, 40))
    assert delays.min() > 0
    assert delays.max() <= 25
    assert (code, lines[-1]["times_blind"]) == (0, 3)

    write_stack(room.folder / "shot.h5", frames)
    assert room.run("hotspot classify")["blind"] == {"shot": ["frozen", "black", "saturated"]}
    spans = pd.read_csv(room.output / "blind.csv")
    assert list(zip(spans["why"], spans["first_frame"], strict=True)) == found[::2]
    assert (spans["last_frame"] + 1).tolist() == [frame for _, frame in found[1::2]]


def test_a_source_without_a_frame_is_a_failure(room):
    lines, code = piped(room, HARMLESS[:0])
    assert (code, lines[-1]) == (1, {"error": "stdin ended before its first frame."})


def test_the_heart_beats_and_sigterm_clears_and_ends(room):
    with watching(room, "--set", "watch.heartbeat=0.05") as process:
        process.stdin.write(TWICE_HOT[:60].tobytes())
        process.stdin.flush()
        lines = until(process, "heartbeat")
        while lines[-1]["cameras"]["stdin"]["frames"] < 60:
            lines += until(process, "heartbeat")
        assert lines[-1]["cameras"]["stdin"]["active_alarms"] == 2
        process.terminate()
        lines = until(process, "end")
        assert process.wait() == 0
    assert [line["why"] for line in of_kind(lines, "cleared")] == ["source_ended"] * 2
    assert lines[-1]["frames"] == 60


def test_cameras_have_their_own_regions_and_do_not_stop_each_other(room):
    files = [room.folder / f"shot7_cam{number}.h5" for number in (1, 2)]
    pipes = [room.folder / name for name in ("good", "broken")]
    for pipe in pipes:
        os.mkfifo(pipe)
    regions = {"a": {**TARGET, "camera": "cam1"}, "b": {**TARGET, "camera": "upper"}}
    room.configure(frame_rate=100, watch=SIZE, regions=regions)
    with watching(room, *files, f"upper={pipes[0]}", pipes[1]) as process:
        film(pipes[1], HARMLESS[:5], "dies")
        lines = until(process, "failed")
        for writer in [camera(target, TWICE_HOT) for target in (*files, pipes[0])]:
            writer.communicate()
        lines += until(process, "end")
        assert process.wait() == 1
    alarms = pd.DataFrame(of_kind(lines, "alarm")).query("reason == 'limit'")
    assert alarms.groupby("camera")["region"].agg(list).to_dict() == {
        "CAM1": ["a", "a"],
        "upper": ["b", "b"],
    }
    frames = {line["camera"]: line["frames"] for line in of_kind(lines, "finished")}
    assert frames == {"broken": 4, "CAM1": 140, "CAM2": 140, "upper": 140}
    assert "10 bytes before the end of frame 4" in lines[-1]["failures"][str(pipes[1])]


def test_a_run_day_takes_only_what_is_live(room):
    (day := room.folder / "day").mkdir()
    for path in (day / "yesterday.h5", day / "latest.h5", room.folder / "moved.h5"):
        film(path, TWICE_HOT[:50])
    os.utime(room.folder / "moved.h5", (0, 0))
    begun = camera(day / "begun.h5", HARMLESS[:20], "pauses")
    begun.stdout.readline()
    with watching(room, day) as process:
        begun.communicate()
        (day / "yesterday.h5").touch()
        (day / "link.h5").symlink_to("begun.h5")
        (day / "cam3").mkdir()
        film(day / "cam3" / "new.h5", HARMLESS[:30])
        writer = camera(day / "latest.h5", HARMLESS[:40], "pauses")
        lines = until(process, "started", 3)
        writer.communicate()
        (room.folder / "moved.h5").rename(day / "moved.h5")
        lines += until(process, "finished", 4 - len(of_kind(lines, "finished")))
        process.send_signal(signal.SIGINT)
        lines += until(process, "end")
    frames = {line["camera"]: line["frames"] for line in of_kind(lines, "finished")}
    assert frames == {"day/begun": 20, "CAM3": 30, "day/latest": 40, "day/moved": 0}
    assert not of_kind(lines, "alarm")
    assert "finished before" in of_kind(lines, "failed")[0]["error"]


def test_a_renamed_file_is_watched_once_and_a_dead_writers_name_can_be_reused(room):
    (day := room.folder / "day").mkdir()
    with watching(room, day) as process:
        writer = camera(day / "first.h5", TWICE_HOT[:50], "pauses")
        lines = until(process, "stalled")
        (day / "first.h5").rename(day / "renamed.h5")
        writer.communicate()
        film(day / "again.h5", HARMLESS, "dies")
        lines += until(process, "started")
        writer = camera(day / "again.h5", TWICE_HOT[:50], "pauses")
        lines += until(process, "started")
        writer.communicate()
        lines += until(process, "finished", 3 - len(of_kind(lines, "finished")))
    limits = [line for line in of_kind(lines, "alarm") if line["reason"] == "limit"]
    assert [(line["camera"], line["frame"]) for line in limits] == [
        ("day/first", 41),
        ("day/again", 41),
    ]
    assert len(of_kind(lines, "started")) == 3


def test_a_finished_file_needs_replay(room):
    write_stack(path := room.folder / "old.h5", TWICE_HOT)
    assert "--replay" in room.refused(f"hotspot watch {path}")
    with watching(room, path, "--replay") as process:
        assert len(alarms_in(until(process, "end"))) == 4


def test_a_dead_writer_is_given_up_and_its_file_is_neither_live_nor_lost(room):
    old, new = room.folder / "old.h5", room.folder / "new.h5"
    film(old, TWICE_HOT[:50], "dies")
    with watching(room, old, new) as process:
        film(new, TWICE_HOT[:60], "dies")
        lines = until(process, "end")
        assert process.wait() == 1
    assert {line["camera"] for line in of_kind(lines, "alarm")} == {"new"}
    assert "--replay" in lines[-1]["failures"][str(old)]
    assert "taken for dead" in lines[-1]["failures"][str(new)]
    videos = room.run("hotspot extract")["videos"]
    assert {name: (each["frames"], each["tracks"] > 0) for name, each in videos.items()} == {
        "old": (49, True),
        "new": (59, True),
    }


def test_the_record_holds_the_events_and_clips_that_alarm_again(room, temporal):
    kept, model = room.folder / "kept", temporal.output / "model"
    frames = np.concatenate([tiled_wall(100, seed=1), TWICE_HOT[:110], tiled_wall(90, seed=2)])
    settings = "--set", "video.offset=[8, 4]", "--set", "watch.record_seconds=0.5"
    lines, code = piped(room, frames, "--record", kept, "--model", model, *settings)
    (log,), clip = kept.glob("*.jsonl"), of_kind(lines, "recorded")[-1]["file"]
    header, ready, *events, end = map(json.loads, log.read_text().splitlines())
    assert (code, events, end["frames"]) == (0, lines[:-1], 300)
    assert header["model"] == ready["model"] == {**ready["model"], "folder": str(model)}
    assert header["config"]["regions"]["target"]["limit"] == 2000
    alarms = alarms_in(lines).query("frame > 100")
    with h5py.File(clip) as file:
        first, last = file.attrs["first_frame"], alarms["frame"].max() + 50
        assert first == alarms["frame"].min() - 50
        np.testing.assert_array_equal(file["frames"], frames[first : last + 1])

    room.run(f"hotspot classify --online --model {model}", "videos=kept")
    again, live = (each.query("reason == 'limit'") for each in (stored_alarms(room), alarms))
    assert (again["frame"] + first).tolist() == live["frame"].tolist() == [141]
    assert again["x0"].tolist() == live["x0"].tolist()
    assert room.run("hotspot review", "videos=kept")["tracks"] > 0


def test_a_full_disk_costs_the_record_but_no_alarm(room):
    small_files = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (10**6, 10**6))
    lines, code = piped(room, TWICE_HOT, "--record", room.folder / "kept", preexec_fn=small_files)
    assert (code, len(alarms_in(lines)), len(of_kind(lines, "record_failed"))) == (1, 4, 1)


@pytest.mark.parametrize("fault", ["hangs", "fails"])
def test_no_fault_of_the_tracking_holds_up_a_limit(tmp_path, monkeypatch, fault):
    lines, pipe = [], tmp_path / "pipe"

    def decide(*arguments, decide=live_camera.Camera._decide):
        if fault == "fails":
            raise MemoryError
        deadline = time.monotonic() + 60
        while len(of_kind(lines, "alarm")) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(of_kind(lines, "alarm")) >= 2
        decide(*arguments)

    monkeypatch.setattr(live_camera.Camera, "_decide", decide)
    monkeypatch.setattr(backlog, "MOST_BYTES", 0)
    os.mkfifo(pipe)
    os.mkfifo(other := tmp_path / "other")
    writers = camera(pipe, TWICE_HOT), camera(other, HARMLESS[:1])
    config = HotspotConfig(output=tmp_path, frame_rate=100, watch=SIZE, regions={"a": TARGET})
    result = watch(config, [pipe, other], announce=lines.append)
    for writer in writers:
        writer.communicate()
    assert [line["frame"] for line in of_kind(lines, "alarm")][:2] == [41, 111]
    assert bool(result.failures) == (fault == "fails")
    assert fault == "fails" or of_kind(lines, "skipping")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("regions.target.box=[200, 0, 300, 9]", "regions.target has no pixel in stdin"),
        ("regions.target.box=[9, 0, 3, 9]", "is not [x0, y0, x1, y1]"),
        ("regions.target.mask=m.png", "exactly one of box, polygon and mask"),
        ("regions.target.camera=AEQ21", "target (AEQ21) is in none of the names stdin"),
        ("watch.pixel_type=uint8", "stdin cannot exceed"),
    ],
)
def test_a_limit_that_could_never_alarm_is_refused_before_the_discharge(room, setting, message):
    assert message in room.refused("hotspot watch", setting)


def test_a_rise_limit_needs_a_clock(room):
    message = room.refused("hotspot watch", "regions.target.rise_limit=5", "frame_rate=")
    assert "rise_limit needs a clock" in message


def test_a_file_that_is_seen_before_its_writer_streams_arrives_once(tmp_path):
    files, path = Arrivals(tmp_path, ()), tmp_path / "shot.h5"
    with h5py.File(path, "w", libver="latest") as file:
        assert files.new() == [path]
        file["frames"] = HARMLESS
        file.swmr_mode = True
        assert files.new() == []
