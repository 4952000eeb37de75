"""The hotspot commands, end to end."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fusiontool.hotspot.labels.matching import match_labels
from fusiontool.hotspot.labels.read import read_labels
from tests.conftest import Project
from tests.hotspot.scenes import LABEL_COLUMNS, counts, line, spot, wall, write_edicam, write_stack

PROBABILITIES = ["p_no_hot_spot", "p_hot_spot", "p_anomaly"]


def labelled_scene(name, seed):
    """Round hot spots and thin reflections, and one labelled hot spot that is not there."""
    rng, frames, rows = np.random.default_rng(seed), wall(6, seed=seed), []
    for track, (row, column) in enumerate(np.ndindex(3, 4)):
        x, y, is_hot = 110 + 95 * column, 80 + 100 * row, track % 3 == seed % 3
        peak = rng.uniform(1200, 2800)
        frames += (
            spot(x, y, peak, (22, 18)) if is_hot else line((x - 20, y - 20), (x + 20, y + 20), peak)
        )
        label = "hot_spot" if is_hot else "no_hot_spot"
        rows += [(name, k, track, x - 22, y - 20, x + 22, y + 20, label) for k in range(6)]
    return counts(frames), [*rows, (name, 0, 99, 5, 5, 15, 15, "hot_spot")]


def write_labelled_videos(folder):
    rows = []
    for seed, name in enumerate("abc"):
        frames, labels = labelled_scene(name, seed)
        write_edicam(folder / f"{name}.h5", frames)
        rows += labels
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(folder / "labels.csv", index=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    write_labelled_videos(project.folder)
    train = {"crop_size": 64, "epochs": 3}
    project.configure(method="published", videos="*.h5", labels="labels.csv", train=train)
    project.run("hotspot train")
    return project


def test_training_scores_held_out_videos_and_counts_misses(trained):
    metrics = json.loads((trained.output / "metrics.json").read_text())
    (scored,) = metrics["rounds"]
    assert (len(scored["held_out"]), scored["training_tracks"], metrics["training_tracks"]) == (
        1,
        24,
        36,
    )
    confusion = metrics["held_out"]["confusion"]
    assert confusion["hot_spot"] == {"no_hot_spot": 0, "hot_spot": 4, "anomaly": 0, "missed": 1}
    assert metrics["held_out"]["classes"]["hot_spot"]["recall"] == 0.8
    assert metrics["held_out"]["classes"]["anomaly"]["recall"] is None
    assert [missed["track"] for missed in metrics["missed_objects"]] == ["99"] * 3
    assert scored["losses"][-1] < scored["losses"][0]
    assert {path.suffix for path in (trained.output / "model").iterdir()} == {
        ".json",
        ".safetensors",
    }


def test_a_stale_model_is_refused_and_a_current_one_kept(trained):
    assert trained.run("hotspot train")["skipped"]
    message = trained.refused("hotspot classify", "train.epochs=9")
    assert "train.epochs changed. Run `fusiontool hotspot train`" in message


@pytest.mark.parametrize(
    "choices",
    ["{classifier: svm, fusion: mean, crops: 3}", "{classifier: network, augmentation: RD5+RR5}"],
)
def test_the_other_classifiers_are_stored_and_applied(trained, project, choices):
    settings = [f"train={choices}", "train.crop_size=64", "train.epochs=3", "train.refit=false"]
    summary = trained.run("hotspot train", f"output={project.output}", *settings)
    assert (summary["training_tracks"], summary["held_out"]["hot_spot"]["recall"]) == (24, 0.8)
    found = project.configure(videos=str(trained.folder / "a.h5")).run("hotspot classify")
    assert found["videos"]["a"] == {"no_hot_spot": 8, "hot_spot": 4, "anomaly": 0}


def test_classify_labels_short_tracks_and_empty_videos_offline(trained, project):
    frames = wall(8)
    frames[2:4] += spot(200, 200, 2000, (22, 18))
    frames[1:] += line((330, 100), (370, 140), 2000)
    write_stack(project.folder / "=new.h5", counts(frames))
    write_stack(project.folder / "empty.h5", counts(wall(3)))
    project.configure(videos=["=new.h5", "empty.h5"], frame_rate=50)
    command = ["-m", "fusiontool", "hotspot", "classify", project.config]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(project.folder / "no-cache")}
    model = ["--model", trained.output / "model"]
    subprocess.run([sys.executable, *command, *model], env=offline, check=True)
    events = pd.read_csv(project.output / "events.csv")
    assert events[["video", "label", "detections", "start_time"]].values.tolist() == [
        ["'=new", "no_hot_spot", 7, 0.02],
        ["'=new", "hot_spot", 2, 0.04],
    ]
    np.testing.assert_allclose(events[PROBABILITIES].sum(axis=1), 1, atol=1e-6)
    boxes = read_labels([project.output / "boxes.csv"], {"=new": project.folder})["=new"]
    assert boxes["label"].value_counts().to_dict() == {"no_hot_spot": 7, "hot_spot": 2}
    summary = project.run(f"hotspot classify --model {model[1]}", "videos=empty.h5")
    assert summary["videos"] == {"empty": {"no_hot_spot": 0, "hot_spot": 0, "anomaly": 0}}
    assert pd.read_csv(project.output / "events.csv").empty


def test_training_never_falls_back_to_random_weights(trained):
    assert "gone.safetensors" in trained.refused("hotspot train", "train.weights=gone.safetensors")
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(trained.folder / "no-cache")}
    command = [sys.executable, "-m", "fusiontool", "hotspot", "train", trained.config, "--force"]
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 2
    assert "train.weights" in result.stderr


def test_a_label_file_is_never_overwritten(trained):
    assert "would be overwritten" in trained.refused("hotspot classify", "labels=out/boxes.csv")


def test_one_bad_video_is_named_and_the_rest_go_on(project):
    for name in ("cut", "good"):
        write_edicam(project.folder / f"{name}.h5", counts(wall(4) + spot(200, 100)))
    os.truncate(project.folder / "cut.h5", 500_000)
    result = project.configure(videos="*.h5").invoke("hotspot extract")
    assert result.exit_code == 1
    assert "cut.h5" in result.stderr
    assert set(pd.read_csv(project.output / "tracks.csv")["video"]) == {"good"}
    assert "cut.h5" in project.refused("hotspot extract", "videos=cut.h5")
    assert "gone.h5" in project.refused("hotspot extract", "videos=gone.h5")


def test_extraction_is_redone_only_for_the_keys_it_reads(project):
    write_edicam(project.folder / "video.h5", counts(wall(4) + spot(200, 100)))
    project.configure(videos="video.h5").run("hotspot extract")
    assert project.run("hotspot extract", "train.epochs=1", "seed=3", "jobs=1")["skipped"]
    assert project.run("hotspot extract", "detect.threshold=500")["videos"]["video"]["tracks"] == 0


def test_simulated_hot_spots_and_anomalies_are_tracked(project):
    simulate = {"cameras": 3, "discharges": 1, "frames": 100}
    project.configure(videos="out/simulated", simulate=simulate).run("hotspot simulate")
    names = project.run("hotspot extract")["videos"]
    tracks = pd.read_csv(project.output / "tracks.csv")
    labels = read_labels([project.output / "simulated" / "labels.csv"], dict.fromkeys(names))
    objects = pd.concat(
        match_labels(rows, labels[n]).objects for n, rows in tracks.groupby("video")
    )
    found = (objects["tracks"] > 0).groupby(objects["label"]).mean()
    assert found["hot_spot"] >= 0.98
    assert found["anomaly"] >= 0.9
    assert tracks.groupby(["video", "track"]).ngroups <= 1.2 * len(objects)
    (project.output / "simulated" / "notes.txt").touch()
    assert "notes.txt" in project.refused("hotspot simulate --force")


def test_measured_video(measured, shipped, trained):
    project = shipped("mast-video.yaml")
    project.run(f"hotspot classify --model {trained.output / 'model'}")
    boxes = pd.read_csv(project.output / "boxes.csv")
    assert 4 <= boxes["track"].nunique() <= 20
    # In frame 45 the two lower divertor legs shine at these pixels.
    for x, y in [(118, 195), (200, 195)]:
        assert len(boxes.query(f"frame == 45 and x0 <= {x} < x1 and y0 <= {y} < y1")) == 1
