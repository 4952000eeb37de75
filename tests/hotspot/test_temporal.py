"""The default method: its features, its calibration and its commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.metrics import fbeta_score

from fusiontool.hotspot.learning.temporal.calibration import fit_blend, recall_threshold
from fusiontool.hotspot.learning.temporal.features import NAMES, history_features
from fusiontool.hotspot.learning.temporal.history import HORIZONS, Histories
from fusiontool.hotspot.tracking.blobs import Detection
from fusiontool.hotspot.video.scale import full_scale
from tests.hotspot.scenes import counts, spot, timed_scene, wall, write_edicam, write_stack

LIGHT = 1 + 0.01 * np.random.default_rng(0).normal(size=200)


def features_of(*curves, speed=0.0):
    """The features at the end of tracks whose brightness is each of `curves`. 0 is out of sight."""
    histories = Histories((1000, 1000))
    for frame, values in enumerate(np.transpose(curves)):
        tracks = np.flatnonzero(values).tolist()
        rows = [
            Detection(0, 0, 9, 9, speed * frame, 5, 50, 3e4 * v, 1e3 * v, 30, 9, 7, 0)
            for v in values[tracks]
        ]
        light = 300 + 300 * LIGHT[frame] + 3e4 * values.sum() / 1e6
        states = histories.update(frame, frame, light, tracks, np.array(rows, float))
    return pd.DataFrame(history_features(states), columns=NAMES)


def test_a_mirror_follows_the_light_and_a_heated_tile_lags_it():
    lagging = pd.Series(LIGHT).ewm(alpha=0.08).mean()
    gappy = LIGHT * (np.arange(200) % 9 != 4)
    found = features_of(LIGHT, LIGHT, gappy, LIGHT, lagging, np.ones(200), LIGHT, LIGHT)
    np.testing.assert_allclose(found["overall.response.over_12"][[0, 2, 5]], [1, 1, 0], atol=0.03)
    assert (
        found["overall.follows_wall.step"][0] > 2 > 1 > abs(found["overall.follows_wall.step"][5])
    )
    mirror, tile = found["overall.lags_wall.over_12"][[0, 4]]
    assert abs(mirror) < 0.05 < 0.25 < tile


def test_running_moments_match_a_weighted_regression_on_the_whole_curve():
    own = LIGHT**0.6 * np.exp(0.003 * np.random.default_rng(1).normal(size=200))
    weights = np.exp(-np.arange(198, -1, -1) / HORIZONS["overall"])
    slope = np.polyfit(np.diff(np.log(LIGHT)), np.diff(np.log(own)), 1, w=np.sqrt(weights))[0]
    found = features_of(own, LIGHT, LIGHT, LIGHT)["overall.response.step"][0]
    assert found == pytest.approx(slope, abs=0.01)


def test_motion_and_growth_are_measured():
    found = features_of(np.linspace(1, 3, 200), speed=2.0).iloc[0]
    assert np.exp(found["travel"]) == pytest.approx(398.1)
    assert (found["rise"], found["fall"]) == pytest.approx((np.log(3), 0))


def test_the_blend_recovers_true_probabilities_from_a_boastful_and_a_useless_expert():
    rng = np.random.default_rng(0)
    truth = log_softmax(2 * rng.normal(size=(20_000, 3)), axis=1)
    classes = (np.exp(truth).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    votes = np.array([4 * truth + [0, 3, 0], rng.normal(size=truth.shape)])
    blend = fit_blend(votes, classes, np.ones(len(classes)))
    np.testing.assert_allclose(blend.weights, [0.25, 0], atol=0.02)
    assert np.abs(np.exp(blend.log_probabilities(votes)) - np.exp(truth)).mean() < 0.01


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_the_threshold_gives_the_best_f_beta(beta):
    rng = np.random.default_rng(0)
    chances = rng.beta(0.2, 1, 50_000)
    is_hot = rng.random(50_000) < chances
    best = max(fbeta_score(is_hot, chances >= cut, beta=beta) for cut in np.linspace(0.01, 0.6, 30))
    threshold = recall_threshold(chances, is_hot, beta)
    assert fbeta_score(is_hot, chances >= threshold, beta=beta) == pytest.approx(best, abs=0.002)


def test_timing_alone_tells_hot_spots_in_every_discharge_held_out_in_turn(temporal):
    metrics = json.loads((temporal.output / "metrics.json").read_text())
    assert sorted(fit["held_out"] for fit in metrics["rounds"]) == [["3040"], ["3041"], ["3042"]]
    assert [c["support"] for c in metrics["held_out"]["classes"].values()] == [54, 18, 6]
    assert metrics["held_out"]["errors"] == 0
    assert metrics["training_tracks"] == 78
    assert metrics["model"]["threshold"] < 0.5
    assert {path.suffix for path in (temporal.output / "model").iterdir()} == {
        ".json",
        ".safetensors",
    }


def test_classify_scores_only_discharges_that_the_model_has_not_seen(temporal, project):
    summary = temporal.run("hotspot classify", "classify.videos=[train/shot3040_cam0.h5, new]")
    assert (summary["scores_totals"]["videos"], summary["scores_totals"]["errors"]) == (2, 0)
    assert summary["scores"]["hot_spot"]["support"] == 6
    assert "scores" not in temporal.run(
        "hotspot classify", "classify.videos=train/shot3040_cam0.h5"
    )
    assert not (temporal.output / "scores.json").exists()


def test_a_moved_rescaled_video_without_a_clock_gets_the_same_probabilities(temporal, project):
    frames, _ = timed_scene("a", light_seed=9, seed=9)
    write_edicam(project.folder / "a.h5", frames)
    write_stack(project.folder / "b.h5", 16 * frames[:, 16:])
    write_stack(project.folder / "empty.h5", counts(wall(3)))
    project.configure(videos="*.h5").run(f"hotspot classify --model {temporal.output / 'model'}")
    a, b = (rows for _, rows in pd.read_csv(project.output / "events.csv").groupby("video"))
    assert a["label"].value_counts().tolist() == [9, 3, 1]
    np.testing.assert_allclose(
        *(t.sort_values(["first_frame", "peak"])["p_hot_spot"] for t in (a, b)), atol=0.02
    )


def test_classify_takes_the_models_detector_unless_told_otherwise(temporal, project):
    model = shutil.copytree(temporal.output / "model", project.folder / "model")
    card = json.loads((model / "model.json").read_text())
    assert (card["bit_depth"], card["frame_rate"], card["extraction"]["detect.threshold"]) == (
        12,
        100,
        4,
    )
    card["extraction"]["detect.threshold"] = 40
    (model / "model.json").write_text(json.dumps(card))
    write_stack(
        project.folder / "v.h5", counts(wall(5) + spot(150, 100, 3000) + spot(300, 200, 500))
    )
    project.configure(videos="v.h5", frame_rate=25)
    assert sum(project.run(f"hotspot classify --model {model}")["videos"]["v"].values()) == 1
    result = project.invoke(f"hotspot classify --model {model}", "detect.threshold=4")
    assert "trained with detect.threshold: 40" in result.stderr
    assert "v has 25 frames/s, but the model was trained at 100" in result.stderr
    assert len(pd.read_csv(project.output / "events.csv")) == 2
    (model / "committees.safetensors").write_bytes(b"cut")
    assert "damaged" in project.refused(f"hotspot classify --model {model}")


@pytest.mark.parametrize(
    ("pixel_type", "top", "expected", "white"),
    [
        ("u2", 900, 16383, 16383),
        ("u2", 900, 1023, 1023),
        ("u2", 50_000, 4095, 65535),
        ("u1", 200, 4095, 255),
        ("u2", 200, 255, 4095),
    ],
)
def test_the_models_bit_depth_holds_where_the_file_does_not_tell(pixel_type, top, expected, white):
    assert full_scale(np.dtype(pixel_type), top, None, expected) == white


def test_one_video_trains_and_says_what_has_no_score(temporal, project):
    data = {
        "videos": str(temporal.folder / "new/*0.h5"),
        "labels": str(temporal.folder / "labels.csv"),
    }
    settings = {
        "train": {"hot_spot_against_rest": True, "epochs": 2},
        "temporal": {"position": True},
    }
    result = project.configure(**data, **settings).invoke("hotspot train --json")
    assert "does not read train.epochs" in result.stderr
    reasons = json.loads(result.stdout)["not_scored"]
    assert list(reasons) == ["no_hot_spot", "hot_spot"]
    assert "no discharge can be held out" in reasons["hot_spot"]
    counted = project.run("hotspot classify")["videos"]
    assert counted == {"shot3043_cam0": {"no_hot_spot": 10, "hot_spot": 3, "anomaly": 0}}


@pytest.mark.parametrize("method", ["temporal", "published"])
def test_own_names_an_empty_video_and_a_new_name_that_does_not_fit(temporal, project, method):
    """The held-out video has no track at all, and `classify` is not told the pattern."""
    labels = pd.read_csv(temporal.folder / "labels.csv").query("video == 'shot3040_cam0'")
    for name in ("d1_left", "d1_right", "other"):
        shutil.copy(temporal.folder / "train" / "shot3040_cam0.h5", project.folder / f"{name}.h5")
    write_edicam(project.folder / "d2_left.h5", counts(wall(50)))
    names = ("d1_left", "d1_right", "d2_left", "other")
    pd.concat(labels.assign(video=n) for n in names).to_csv(
        project.folder / "labels.csv", index=False
    )
    train = {"names": r"d(?P<discharge>\d+)_", "crop_size": 32, "epochs": 1, "refit": False}
    project.configure(method=method, videos="d?_left.h5", labels="labels.csv", train=train)
    assert project.run("hotspot train")["held_out"]["hot_spot"]["recall"] == 0
    for settings in (["train.names="], []):
        command = f"hotspot classify --online --model {project.output / 'model'}"
        summary = project.run(command, "videos=[d1_right.h5, other.h5]", *settings)
        assert summary["scores_totals"]["videos"] == 1
