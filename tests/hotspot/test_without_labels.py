"""From harmless video alone to alarms, and what a model does in a view that it does not know."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from fusiontool.hotspot.tracking.store import VideoTracks
from tests.conftest import Project
from tests.hotspot.control_room import until, watching
from tests.hotspot.scenes import LABEL_COLUMNS, TILED_NOISE, blob, tiled_wall, write_edicam


def accident(x, y, seed):
    spot = blob(x, y, 40 * TILED_NOISE)
    return tiled_wall(150, seed, lambda frame: spot * np.clip((frame - 60) / 10, 0, 1), True)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """One of the videos that are taken for harmless is not."""
    project = Project(tmp_path_factory.mktemp("unlabelled"))
    videos = {
        "shot1001": tiled_wall(900, 1, disturbed=True),
        "shot1002": accident(70, 30, 2),
        "new_calm": tiled_wall(400, 3, disturbed=True),
        "new_wall": accident(40, 70, 4),
        "new_glow": accident(112, 92, 5),
    }
    for name, frames in videos.items():
        write_edicam(project.folder / f"{name}.h5", frames)
    labels = {"labels": "labels.csv", "labels_optional": True}
    project.configure(videos="shot*.h5", classify={"videos": "new*.h5"}, **labels)
    project.summary = project.run("hotspot train")
    return project


def test_training_says_what_it_assumed_and_lists_what_looks_hot(unlabelled):
    assert "harmless" in unlabelled.summary["assumed"][0]
    metrics = json.loads((unlabelled.output / "metrics.json").read_text())
    suspects = pd.DataFrame(metrics["to_review"])
    assert set(suspects["video"]) == {"shot1002"}
    assert suspects.eval("x0 < 70 < x1 and y0 < 30 < y1").all()
    assert "held_out" not in metrics
    assert "shot1002" in (unlabelled.output / "report.html").read_text()
    assert unlabelled.run("hotspot train")["skipped"]


def test_new_spots_alarm_at_once_and_nothing_else_does(unlabelled):
    summary = unlabelled.run("hotspot classify --online")
    alarms, events = (pd.read_csv(unlabelled.output / f"{n}.csv") for n in ("alarms", "events"))
    assert sorted(alarms["video"]) == ["new_glow", "new_wall"]
    assert alarms["frame"].between(61, 75).all()
    assert events.query("label == 'hot_spot'")["alarm"].tolist() == ["raised"] * 2
    assert not summary["unfamiliar"]
    assert summary["online"]["alarms_per_minute"] == pytest.approx(2 / 7 * 60, rel=0.01)


def test_heating_that_is_too_faint_for_the_limit_alarms_once_it_has_lasted(unlabelled, project):
    model = shutil.copytree(unlabelled.output / "model", project.folder / "model")
    card = json.loads((model / "model.json").read_text())
    assert card["heated_limit"] < 0.5
    (model / "model.json").write_text(
        json.dumps({**card, "heating_limit": 1e9, "heated_limit": 0.3})
    )
    project.configure(videos=str(unlabelled.folder / "new_wall.h5"), alarm={"false_rate": 1e-4})
    project.run(f"hotspot classify --online --model {model}")
    (alarm,) = pd.read_csv(project.output / "alarms.csv").itertuples()
    tracks = VideoTracks.read(project.output / "tracks" / "new_wall.h5").detections
    suspect = tracks["frame"][(tracks["track"] == alarm.track) & (tracks["heating"] >= 8)]
    assert alarm.reason == "heating"
    assert (suspect <= alarm.frame).sum() in (30, 31)


def test_a_model_of_other_videos_is_stale(unlabelled):
    for keys in ([], ["labels=[]", "labels_optional=false"]):
        message = unlabelled.refused("hotspot classify", "videos=shot1001.h5", *keys)
        assert "Run `fusiontool hotspot train`" in message


def test_sensitivity_maps_blind_areas_and_counts_unexplained_alarms(unlabelled, project):
    write_edicam(project.folder / "cam1_long.h5", tiled_wall(300, 6))
    for name in ("labelled", "unlabelled"):
        write_edicam(project.folder / f"cam1_{name}.h5", accident(70, 70, 7))
    rows = [("cam1_labelled", k, 0, 65, 65, 76, 76, "hot_spot") for k in range(62, 150)]
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(project.folder / "labels.csv", index=False)
    project.configure(videos="*.h5", labels="labels.csv", detect={"ignore": [[0, 0, 46, 52]]})
    command = f"hotspot sensitivity --model {unlabelled.output / 'model'}"
    project.run(command)
    found = json.loads((project.output / "sensitivity.json").read_text())
    (view,) = found["views"].values()
    assert [area["blind"] for area in view["blind_areas"]] == ["masked"] * 4
    assert view["median_faintest_sigma"] <= 10
    assert view["alarmed"] >= 0.9 * view["hot_spots"] > 30
    assert view["delay_by_kind"]["spot"]["median_delay"] < 0.15
    assert (found["false_alarms"], found["scores_are"]) == (1, "implanted")
    assert found["false_alarms_per_minute"] == pytest.approx(10, rel=0.01)
    assert project.run(command)["skipped"]


def test_in_an_unfamiliar_view_what_heats_alarms_and_text_does_not(temporal, project):
    frames = accident(40, 70, 8)
    text = cv2.putText(np.zeros(frames.shape[1:], "u1"), "T 25341", (10, 25), 0, 0.7, 1, 2)
    frames[:, text > 0] = 4095
    write_edicam(project.folder / "tiles.h5", frames)
    project.configure(videos="tiles.h5", frame_rate=100, watch={"width": 160, "height": 128})
    project.model = temporal.output / "model"
    summary = project.run(f"hotspot classify --online --model {project.model}")
    assert "more" in summary["unfamiliar"]["tiles"]
    (event,) = pd.read_csv(project.output / "events.csv").dropna(subset="alarm").itertuples()
    assert (event.label, event.unfamiliar, event.alarm) == ("hot_spot", True, "raised")
    assert event.x0 < 40 < event.x1
    with watching(project, "--model", project.model) as process:
        process.stdin.write(frames.tobytes())
        process.stdin.close()
        events = [line["event"] for line in until(process, "end")]
    assert [name for name in events if name in ("unfamiliar", "alarm")] == ["unfamiliar", "alarm"]


def test_labels_that_are_named_must_exist_unless_optional(unlabelled):
    assert "labels.csv" in unlabelled.refused("hotspot train", "labels_optional=false")


def test_the_published_method_needs_labels(unlabelled):
    assert "labels" in unlabelled.refused("hotspot train", "method=published", "output=other")
