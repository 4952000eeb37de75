"""Alarms: replayed from files, and live from a pipe or a growing file."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from threading import Event

import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.alarms import (
    alarm_rules,
    choose_rule,
    first_alarms,
    sustained_peaks,
)
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.tasks.trained import TrainedModel
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower
from fusiontool.hotspot.video.growing import growing_frames
from fusiontool.runtime.config import load_config
from fusiontool.runtime.errors import InputError
from tests.conftest import Project
from tests.hotspot.control_room import alarms_in, stored_alarms, until, watching
from tests.hotspot.scenes import COLUMNS, LABEL_COLUMNS, ROWS, timed_scene, write_edicam

FRAMES, LABELS = timed_scene("v", light_seed=20, seed=20)


@pytest.fixture(scope="module")
def replayed(temporal, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("replayed"))
    write_edicam(project.folder / "v.h5", FRAMES)
    pd.DataFrame(LABELS, columns=LABEL_COLUMNS).to_csv(project.folder / "labels.csv", index=False)
    watch = {"width": COLUMNS, "height": ROWS}
    project.configure(videos="v.h5", labels="labels.csv", frame_rate=100, watch=watch)
    project.model = temporal.output / "model"
    project.run(f"hotspot classify --online --model {project.model}")
    project.alarms = pd.read_csv(project.output / "alarms.csv")
    return project


@pytest.fixture(scope="module")
def published(temporal, tmp_path_factory):
    settings = ["method=published", "train={crop_size: 32, crops: 5, epochs: 1, holdout: 0}"]
    output = tmp_path_factory.mktemp("published")
    temporal.run("hotspot train", f"output={output}", *settings)
    return output / "model"


def test_each_hot_spot_alarms_once_and_its_delay_counts_from_its_label(replayed):
    labels = (
        pd.DataFrame(LABELS, columns=LABEL_COLUMNS)
        .query("label == 'hot_spot'")
        .groupby("track")
        .first()
    )
    alarms = replayed.alarms.sort_values("y0")
    np.testing.assert_allclose(alarms[["x0", "y0"]], labels[["x0", "y0"]], atol=3)
    scores = json.loads((replayed.output / "scores.json").read_text())["alarms"]
    delays = alarms["frame"].to_numpy() - labels["frame"].to_numpy()
    assert sorted(delay["seconds"] for delay in scores["delays"]) == pytest.approx(
        sorted(delays / 100)
    )
    assert (scores["in_time"], scores["false_alarms"], scores["harmless_tracks"]) == (3, 0, 10)
    assert scores["median_delay"] == pytest.approx(np.median(delays) / 100)
    events = pd.read_csv(replayed.output / "events.csv").query("label == 'hot_spot'")
    assert set(events["track"]) == set(alarms["track"])
    timing = json.loads((replayed.output / "timing.json").read_text())
    assert timing["frames"] == 50
    assert min(timing["frames_per_second"], timing["frame_ms_p99"]) > 0
    assert replayed.run(f"hotspot classify --model {replayed.model}")["skipped"]


@pytest.mark.parametrize("method", ["temporal", "published"])
def test_what_comes_later_changes_no_earlier_decision(
    replayed, published, project, monkeypatch, method
):
    from fusiontool.hotspot import findings

    replays, online = [], findings._online
    monkeypatch.setattr(
        findings, "_online", lambda *given: replays.append(given[1]) or online(*given)
    )
    other_end = FRAMES.copy()
    other_end[25:] *= 15
    for name, frames in (("whole", FRAMES), ("cut", FRAMES[:25]), ("other", other_end)):
        write_edicam(project.folder / f"{name}.h5", frames)
    model = published if method == "published" else replayed.model
    project.configure(videos="*.h5").run(f"hotspot classify --online --model {model}")
    verdicts = {name: replay.scores.query("frame < 25") for name, replay in replays[0].items()}
    assert verdicts["cut"]["score"].nunique() > 20
    for name in ("whole", "other"):
        pd.testing.assert_frame_equal(verdicts[name], verdicts["cut"], check_exact=True)


def test_shards_and_new_videos_repeat_no_work(replayed, project, monkeypatch):
    for name in "uv":
        write_edicam(project.folder / f"{name}.h5", FRAMES)
    command = f"hotspot classify --online --model {replayed.model}"
    assert project.configure(videos="*.h5").run(f"{command} --shard 1/2")["run_now"] == 1
    assert project.run(f"{command} --shard 0/1")["run_now"] == 1
    write_edicam(project.folder / "w.h5", FRAMES[:20])
    assert project.run(f"{command} --shard 0/1")["run_now"] == 1
    monkeypatch.setattr(TrainedModel, "load", None)
    assert project.run(command)["online"]["frames"] == 120
    alarms = pd.read_csv(project.output / "alarms.csv").query("video == 'v'")
    pd.testing.assert_frame_equal(alarms.reset_index(drop=True), replayed.alarms)
    assert project.run(f"hotspot review --model {replayed.model}")["suggestions"]


def follow(model, project, frames):
    """Yield each frame's observation and decisions."""
    config = load_config(HotspotConfig, project.configure().config)
    monitor = LiveModel(model := TrainedModel.find(config, model).load(), config).monitor(
        frames.shape[1:]
    )
    follower = Follower(detect := Detector(config.detect, frames.shape[1:]), config.track)
    for index, pixels in enumerate(frames):
        yield (now := follower(pixels, index / 100, detect(pixels))), monitor(now), model


def test_published_judges_from_the_fifth_detection_as_if_the_video_ended_there(published, project):
    for now, decisions, _ in follow(published, project, FRAMES[:20]):
        assert decisions.judgement.tracks == [track for track in now.confirmed if track.hits >= 5]
    write_edicam(project.folder / "v.h5", FRAMES[:20])
    project.configure(videos="v.h5").run(f"hotspot classify --model {published}")
    events = pd.read_csv(project.output / "events.csv").set_index("track")
    tracks, probabilities, *_ = decisions.judgement
    expected = events.loc[[track.number for track in tracks]].filter(like="p_")
    assert len(tracks) >= 10
    np.testing.assert_allclose(probabilities, expected, atol=0.01)


def test_live_features_are_those_that_training_replays(replayed, project, monkeypatch):
    from fusiontool.hotspot.learning.temporal.moments import replay
    from fusiontool.hotspot.live import judges
    from fusiontool.hotspot.tracking.store import VideoTracks

    live, feature_matrix = [], judges.feature_matrix
    monkeypatch.setattr(
        judges, "feature_matrix", lambda *given: live.append(feature_matrix(*given)) or live[-1]
    )
    *_, (now, _, _) = follow(replayed.model, project, FRAMES)
    video = VideoTracks.read(replayed.output / "tracks" / "v.h5")
    wanted = (video.detections["frame"] == 49).to_numpy()
    ((rows, stored),) = replay(video, wanted, np.zeros(len(wanted)), 100, False)
    assert video.detections["track"][rows].tolist() == [track.number for track in now.confirmed]
    np.testing.assert_allclose(live[-1], stored, atol=1e-3)


def steady_tracks(rng, count):
    """Tracks that each keep one calibrated score."""
    chances = rng.beta(0.3, 1.2, count)
    table = pd.DataFrame(
        {"track": range(count), "score": chances, "is_hot": rng.random(count) < chances}
    )
    return table.merge(pd.DataFrame({"frame": range(12)}), how="cross")


@pytest.mark.parametrize("rate", [0.005, 0.05])
def test_the_chosen_rule_meets_its_false_rate_on_new_tracks(rate):
    rng = np.random.default_rng(0)
    rule = choose_rule(alarm_rules(steady_tracks(rng, 20_000), 100), 1.1 * rate)
    harmless = steady_tracks(rng, 50_000).query("not is_hot")
    alarms = first_alarms(sustained_peaks(harmless, rule.persistence), rule.threshold)
    assert (rule.false_rate, rule.persistence) == (rate, 5)
    assert len(alarms) / harmless["track"].nunique() == pytest.approx(
        rate, abs=3 * np.sqrt(rate / 16_000)
    )


def test_an_alarm_needs_its_persistence_in_a_row():
    scores = pd.DataFrame(
        {"track": [0] * 6 + [1] * 2, "frame": range(8), "score": [1, 1, 0, 1, 1, 1, 1, 1.0]}
    )
    assert first_alarms(sustained_peaks(scores, 3), 0.5)["frame"].tolist() == [5]


def test_latency_quantiles_match_numpys():
    latencies, seconds = Latencies(), np.random.default_rng(0).lognormal(-5, 1, 5000)
    for value in seconds:
        latencies.add(value)
    np.testing.assert_allclose(
        [*latencies.summary().values()], 1e3 * np.quantile(seconds, [0.5, 0.99, 1]), rtol=0.02
    )


def test_watch_gives_the_same_alarms_from_stdin_at_once_and_stops_on_ctrl_c(replayed):
    with watching(replayed, "--model", replayed.model, "--set", "watch.lag=1e-6") as process:
        process.stdin.write(FRAMES.tobytes())
        process.stdin.flush()
        lines = until(process, "stalled")
        while lines[-1]["frames"] < 50:
            lines += until(process, "stalled")
        process.send_signal(signal.SIGINT)
        lines += until(process, "end")
        end = lines[-1]
        assert process.wait() == 0
    pd.testing.assert_frame_equal(alarms_in(lines), stored_alarms(replayed))
    assert (end["frames"], end["alarms"], end["times_behind"]) == (50, 3, 1)
    assert [line["event"] for line in lines if "camera" in line][:2] == ["started", "behind"]


@pytest.mark.parametrize("layout", ["edicam", "plain"])
def test_watch_follows_a_file_until_its_writer_closes_it(replayed, tmp_path, layout):
    axis = 2 if layout == "edicam" else 0
    names = ["ROIP/ROIP1/ROIP1Data", "ROIP/ROIP1/ROIP1W7XTime"] if axis else ["frames", "time"]
    stamps = 1538497174 * 10**9 + 10**7 * np.arange(50) if axis else 7 + np.arange(50) / 100
    source = tmp_path / "growing.h5"
    with watching(replayed, source, "--model", replayed.model, "--set", "frame_rate=") as process:
        with h5py.File(source, "w", libver="latest") as file:
            shapes = [np.insert([ROWS, COLUMNS], axis, length).tolist() for length in (0, -1, 1)]
            most = [None if side < 0 else side for side in shapes[1]]
            data = file.create_dataset(
                names[0], shapes[0], "u2", maxshape=most, chunks=tuple(shapes[2])
            )
            clock = file.create_dataset(names[1], (0,), stamps.dtype, maxshape=(None,))
            file.swmr_mode = True
            for index, frame in enumerate(FRAMES):
                data.resize(index + 1, axis)
                data[(slice(None),) * axis + (index,)] = frame
                data.flush()
                time.sleep(0.002)
                clock.resize((index + 1,))
                clock[index] = stamps[index]
                clock.flush()
                if index == 9:
                    lines = until(process, "stalled")
        lines += until(process, "end")
        assert process.wait() == 0
    pd.testing.assert_frame_equal(alarms_in(lines), stored_alarms(replayed), atol=1e-4)
    assert lines[-1]["frames"] == 50
    assert "no_longer_stalled" in [line["event"] for line in lines]


def test_a_frame_cut_short_is_an_error_after_the_whole_ones_are_judged(replayed):
    with watching(replayed, "--model", replayed.model) as process:
        output, _ = process.communicate(FRAMES.tobytes()[:-10])
    *lines, error = map(json.loads, output.splitlines())
    assert process.returncode == 2
    assert "10 bytes before the end of frame 49" in error["error"]
    assert len(alarms_in(lines)) == 3


def test_watch_needs_a_frame_size_and_gives_up_when_told_to(replayed):
    command = f"hotspot watch --model {replayed.model}"
    assert "watch.width" in replayed.refused(command, "watch.width=")
    result = replayed.invoke(f"{command} {replayed.folder / 'never.h5'}", "watch.give_up=0.1")
    assert result.exit_code == 1
    assert "No frame came for 0.1 s" in result.stderr


WRITER = """
import sys, h5py, numpy as np
with h5py.File(sys.argv[1], "w", libver=sys.argv[2]) as file:
    frames = file.create_dataset("frames", (0, 32, 32), "u2", maxshape=(None, 32, 32))
    file["time"] = np.array(sys.argv[3:], float)
    if sys.argv[2] == "latest":
        file.swmr_mode = True
    frames.resize(6, 0)
    frames.flush()
    file.flush()
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def being_written(path, version, stamps):
    command = [sys.executable, "-c", WRITER, path, version, *map(str, stamps)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        yield growing_frames(path, HotspotConfig(output=path.parent, frame_rate=1), Event())


@pytest.mark.parametrize("stamps", [[5, 6, 7, 6.5, 9, 10], [5, 6, 7], [1234.5]])
def test_a_faulty_clock_holds_up_no_frame(tmp_path, stamps):
    with being_written(tmp_path / "v.h5", "latest", stamps) as frames:
        assert [next(frames).time for _ in range(5)] == [0, 1, 2, 3, 4]
    assert [frame.time for frame in frames] == [5]


def test_a_stamp_that_leaps_ahead_does_not_set_the_pace(tmp_path):
    with being_written(tmp_path / "v.h5", "latest", [0, 1, 2, 1000, 4, 5]) as frames:
        assert [next(frames).time for _ in range(5)] == [0, 1, 2, 1000, 1001]


def test_a_writer_without_swmr_is_refused_but_its_finished_file_is_read(tmp_path):
    path = tmp_path / "v.h5"
    with (
        being_written(path, "earliest", np.arange(6) / 100) as frames,
        pytest.raises(InputError, match="SWMR"),
    ):
        next(frames)
    assert len(list(growing_frames(path, HotspotConfig(output=tmp_path), Event()))) == 6


def test_a_slow_camera_needs_fewer_detections():
    rules = alarm_rules(steady_tracks(np.random.default_rng(0), 500), frame_rate=10)
    assert {rule.persistence for rule in rules} == {2}
