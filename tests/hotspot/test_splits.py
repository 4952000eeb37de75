"""Splits and scores: nothing that is scored may have been seen."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score, precision_recall_curve, precision_recall_fscore_support

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.scores import MISSED, score
from fusiontool.hotspot.learning.split import hold_outs, name_part, search_folds
from fusiontool.hotspot.learning.temporal import trainer
from fusiontool.hotspot.reports.scores import precision_recall


@pytest.mark.parametrize(
    ("name", "discharge", "day", "camera"),
    [
        ("AEQ31_edi_20181002_049_161934", "20181002.049", "20181002", "AEQ31"),
        ("20181002.049_aeq40", "20181002.049", "20181002", "AEQ40"),
        ("shot30421_cam2", "30421", None, "CAM2"),
        ("camB_pulse-7", "7", None, "CAMB"),
        ("30421_rbb", "30421", None, None),
        ("2019-03-01_rbb_30421", "30421", "20190301", None),
        ("AEQ31_20181002_161934", "20181002", "20181002", "AEQ31"),
        ("2018-10-02_47_161934", "20181002.047", "20181002", None),
        ("cam1_1280x1024_run3", None, None, "CAM1"),
        ("161934_top", "161934", None, None),
        ("20190301_rbb_30421", "30421", "20190301", None),
        ("shot30421_20181002_01", "30421", "20181002", None),
        ("30421_2018-10-02_16-19-34", "30421", "20181002", None),
        ("discharge_2018-10-02_47_16-19-34", "20181002.047", "20181002", None),
        ("divertor", None, None, None),
    ],
)
def test_names_tell_discharge_day_and_camera(name, discharge, day, camera):
    assert [name_part(name, part) for part in ("discharge", "day", "camera")] == [
        discharge,
        day,
        camera,
    ]


def test_a_pattern_of_ones_own_comes_first():
    assert name_part("d3_left_2020", "discharge", r"d(?P<discharge>\d+)") == "3"


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_held_out_whole_and_once_and_training_keeps_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(rng.integers(1, 25), size=300)
    truth = rng.choice(3, 300, p=[0.96, 0.03, 0.01])
    for masks in (
        list(hold_outs(truth, groups, 0.2, rng)),
        search_folds(truth, np.arange(300), rng),
    ):
        assert np.sum(masks, axis=0).max() <= 1
        assert all(set(truth[~mask]) == set(truth) for mask in masks)
    for mask in hold_outs(truth, groups, 0.2, rng):
        assert not set(groups[mask]) & set(groups[~mask])


@pytest.mark.parametrize("count", [5, 7, 16, 23])
def test_five_folds_cover_every_group_and_share_out_the_rare_class(count):
    groups, truth = np.repeat(np.arange(count), 10), np.zeros(10 * count, int)
    truth[:50:10] = 1
    folds = search_folds(truth, groups, np.random.default_rng(count))
    assert (np.sum(folds, axis=0) == 1).all()
    assert [truth[fold].sum() for fold in folds] == [1] * 5


def test_a_class_in_one_discharge_does_not_break_up_the_others():
    groups, truth = np.repeat(np.arange(5), 10), np.tile([0] * 8 + [1] * 2, 5)
    truth[:3] = 2
    folds = search_folds(truth, groups, np.random.default_rng(0))
    assert set(truth[np.any(folds, axis=0)]) == {0, 1, 2}
    for fold in folds:
        assert not set(groups[fold & (truth < 2)]) & set(groups[~fold & (truth < 2)])


@pytest.mark.parametrize("unit", ["discharge", "camera", "track"])
def test_nothing_scored_reaches_any_step_of_its_fit(temporal, project, monkeypatch, unit):
    """Watches what the experts are really shown, and what is then predicted."""
    fits, scored, fit_experts = [], [], trainer.fit_experts
    probabilities = trainer.TemporalTrainer.probabilities

    def spy_on_fit(moments, classes, shown, *rest):
        fits.append(shown > 0)
        return fit_experts(moments, classes, shown, *rest)

    def spy_on_scoring(self, model, rows):
        scored.append((rows, self._all.tracks))
        return probabilities(self, model, rows)

    monkeypatch.setattr(trainer, "fit_experts", spy_on_fit)
    monkeypatch.setattr(trainer.TemporalTrainer, "probabilities", spy_on_scoring)
    settings = [f"output={project.output}", f"train.split_by={unit}", "train.rounds=1"]
    temporal.run("hotspot train", *settings)
    (shown, everything), ((held_out, tracks),) = fits, scored
    # An implant's video is called `VIDEO, pass N`.
    names, is_filmed = tracks["video"].str.split("[_,]"), ~tracks["video"].str.contains("pass")
    keys = {
        "discharge": names.str[0],
        "camera": names.str[1],
        "track": tracks["video"] + tracks["object"].fillna("").astype(str),
    }[unit]
    assert len(held_out) > 10
    assert is_filmed[held_out].all()
    assert shown[-1][~is_filmed].sum() > 30
    assert not set(keys[shown.any(axis=0)]) & set(keys[held_out])
    if unit != "camera":
        for member in shown[:-1]:
            assert not set(keys[member]) & set(keys[shown[-1] & ~member])
    assert everything[-1].sum() == tracks["truth"].notna().sum()


def test_shuffled_labels_score_at_chance(temporal, project):
    labels = pd.read_csv(temporal.folder / "labels.csv").query("label != 'anomaly'")
    objects = labels.groupby(["video", "track"]).ngroup()
    shuffled = np.random.default_rng(0).permutation(labels.groupby(objects)["label"].first())
    labels.assign(label=shuffled[objects]).to_csv(project.folder / "labels.csv", index=False)
    project.configure(videos=str(temporal.folder / "train"), labels="labels.csv").run(
        "hotspot train"
    )
    metrics = json.loads((project.output / "metrics.json").read_text())
    (_, false), (missed, hits) = (
        [*row.values()][:2] for row in [*metrics["held_out"]["confusion"].values()][:2]
    )
    hot, harmless = missed + hits, metrics["held_out"]["classes"]["no_hot_spot"]["support"]
    assert hot + harmless == 72
    # Recall less the false-alarm rate is 0 by chance and 1 for a model that saw the answers.
    assert abs(hits / hot - false / harmless) < 3 * np.sqrt(0.25 / hot + 0.25 / harmless)
    assert list(metrics["not_scored"]) == ["anomaly"]


def outcomes(truth, predicted, groups=0):
    table = pd.DataFrame({"video": groups, "group": groups, "truth": truth, "label": predicted})
    return table.assign(share_of_video=1 / table.groupby("video")["truth"].transform("size"))


def test_scores_match_scikit_learn_and_count_misses():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(CLASSES, 200), rng.choice([*CLASSES, MISSED], 200)
    found = score(outcomes(truth, predicted, np.arange(200) % 4), seed=0)
    expected = precision_recall_fscore_support(truth, predicted, labels=CLASSES)
    np.testing.assert_allclose(pd.DataFrame(found["classes"]).to_numpy(), expected)
    for average in ("macro", "weighted"):
        expected = f1_score(truth, predicted, labels=CLASSES, average=average)
        assert found[f"{average}_f1"] == pytest.approx(expected)
    false_alarms = ((predicted == "hot_spot") & (truth != "hot_spot")).sum()
    assert found["false_alarms_per_video"] == false_alarms / 4
    assert score(outcomes(["hot_spot"], ["hot_spot"]), 0)["classes"]["anomaly"]["recall"] is None


def test_intervals_are_wilsons_unless_mistakes_cluster_in_groups():
    predicted, truth = ["hot_spot"] * 30 + [MISSED] * 10, ["hot_spot"] * 40
    spread = score(outcomes(truth, predicted, np.arange(40) % 5), 0)["intervals"]["hot_spot"]
    assert spread["recall"] == pytest.approx(binomtest(30, 40).proportion_ci(method="wilson"))
    clustered = score(outcomes(truth, predicted, np.arange(40) // 10), 0)["intervals"]["hot_spot"]
    assert clustered["recall"] == [0.25, 1.0]


def test_precision_recall_curves_match_scikit_learn_and_never_reach_a_miss():
    rng = np.random.default_rng(1)
    is_member, chances = rng.random(50) < 0.3, rng.random(50).round(1)
    expected = precision_recall_curve(is_member, chances)
    for found, reference in zip(precision_recall(is_member, chances), expected, strict=False):
        np.testing.assert_allclose(found, reference[-2::-1])
    assert precision_recall(np.array([True, True]), np.array([0.9, np.nan]))[1].max() == 0.5


@pytest.mark.parametrize(
    ("name", "camera"),
    [
        ("W7X_OP2_20181002.047_AEQ40", "AEQ40"),
        ("campaign2_shot1_cam_2", "CAM2"),
        ("run2", None),
        ("overview_30421", None),
    ],
)
def test_other_numbered_words_are_no_cameras(name, camera):
    assert name_part(name, "camera") == camera
