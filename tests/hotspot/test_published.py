"""The thesis's choices, and the sweep over them."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.svm import SVC
from torch import nn
from torchvision.models.resnet import Bottleneck

from fusiontool.hotspot.config import HotspotConfig, Resampling, TrainConfig
from fusiontool.hotspot.learning.grid import cells_of
from fusiontool.hotspot.learning.published import classifier
from fusiontool.hotspot.learning.published.classifier import Classifier, Embedding, fit_classifier
from fusiontool.hotspot.learning.published.crops import JITTERS, TrackCrops
from fusiontool.hotspot.learning.published.gradients import repeatable_backward
from fusiontool.hotspot.learning.published.svm import fit_svms, kernel, min_max
from fusiontool.hotspot.learning.published.trainer import PublishedTrainer
from fusiontool.hotspot.learning.split import search_folds
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.runtime.errors import InputError

Y, X = np.indices((400, 400), dtype="f4")
BOX = np.array([150.0, 170, 250, 230])


@pytest.mark.parametrize(
    ("name", "pixels", "degrees"),
    [
        ("none", 0, 0),
        ("RD5", 5, 0),
        ("RR5", 0, 5),
        ("RD5+RR5", 5, 5),
        ("RD10+RR10", 10, 10),
        ("RD10%+RR5", 10, 5),
    ],
)
def test_augmentation_moves_the_box_in_the_frame(name, pixels, degrees):
    """Frames that hold their own coordinates show where each pixel of a crop came from."""
    x, y = (
        TrackCrops([Patch.cut(0, ramp, BOX)] * 200, 1).jittered(
            100, JITTERS[name], np.random.default_rng(0)
        )
        for ramp in (X, Y)
    )
    shifts = np.array([x.mean(axis=(1, 2)), y.mean(axis=(1, 2))]) - 199.5
    turns = np.degrees(np.arctan2(y[:, 50, -1] - y[:, 50, 0], x[:, 50, -1] - x[:, 50, 0]))
    for values, limit in ((shifts[0], pixels), (shifts[1], pixels), (turns, degrees)):
        assert (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.05, abs=0.05)
    # Padding would shorten the diagonal.
    diagonals = np.hypot(x[:, -1, -1] - x[:, 0, 0], y[:, -1, -1] - y[:, 0, 0])
    np.testing.assert_allclose(diagonals, 99 * np.sqrt(2), atol=0.1)


def clouds(counts, distance, seed=0):
    rng, classes = np.random.default_rng(seed), np.repeat(range(len(counts)), counts)
    features = rng.normal(size=(len(classes), 2, 3)) + distance * np.eye(3)[classes][:, None]
    return Embedding(features.astype("f4"), np.full((len(classes), 2, 3), 1 / 3)), classes


def fit(embedding, classes, **settings):
    folds = search_folds(classes, np.arange(len(classes)), np.random.default_rng(0))
    with ThreadPoolExecutor(2) as pool:
        return fit_classifier(embedding, classes, folds, TrainConfig(**settings), pool, seed=0)


@pytest.mark.parametrize("counts", [(40, 15), (40, 15, 10)])
@pytest.mark.parametrize("gamma", [0, 1])
def test_the_stored_svm_decides_as_scikit_learns(counts, gamma):
    embedding, classes = clouds(counts, 1.5)
    features = embedding.fused("concatenate")
    low, span = min_max(features)
    scaled = (features - low) / span
    (svm,) = fit_svms(scaled, classes, (low, span), [{"gamma": gamma, "C": 10}])
    options = {"kernel": "rbf" if gamma else "linear", "decision_function_shape": "ovo"}
    reference = SVC(C=10, class_weight="balanced", **options).fit(scaled, classes)
    margins = kernel(scaled, svm.vectors, float(svm.gamma)) @ svm.weights + svm.offsets
    expected = reference.decision_function(scaled).reshape(margins.shape)
    np.testing.assert_allclose(margins, expected if len(counts) == 3 else -expected, atol=5e-3)
    assert (svm.probabilities(features).argmax(axis=1) == reference.predict(scaled)).all()


@pytest.mark.parametrize("resampling", get_args(Resampling))
@pytest.mark.parametrize(("kind", "fusion"), [("svm", "mean"), ("xgboost", "concatenate")])
def test_every_classifier_learns_with_every_resampler_and_is_stored(
    tmp_path, kind, fusion, resampling
):
    model, notes = fit(
        *clouds((150, 25, 20), 1.7), classifier=kind, fusion=fusion, resampling=resampling
    )
    assert notes["resampling"]["before"] == {"no_hot_spot": 150, "hot_spot": 25, "anomaly": 20}
    assert (notes["resampling"]["after"]["hot_spot"] > 100) == (resampling != "none")
    new, truth = clouds((100, 100, 100), 1.7, seed=1)
    assert (model.probabilities(new).argmax(axis=1) == truth).mean() > 0.7
    model.save(tmp_path)
    stored = Classifier.load(tmp_path, kind, model.known, fusion)
    np.testing.assert_array_equal(stored.probabilities(new), model.probabilities(new))


def test_the_resampler_never_sees_the_fold_that_judges_it(monkeypatch):
    seen, resample = [], classifier.resample
    monkeypatch.setattr(
        classifier, "resample", lambda *given: seen.append(len(given[1])) or resample(*given)
    )
    fit(*clouds((150, 25, 25), 1.7), classifier="svm", resampling="SMOTE")
    assert seen == [160] * 5 + [200]


@pytest.mark.parametrize(
    ("counts", "resampling", "message"),
    [
        ((60, 6), "SMOTE", "needs 6 tracks of each class in every fold"),
        ((60, 20), "ADASYN", "ADASYN does not suit"),
        ((60, 20), "Borderline-SMOTE", "it added none"),
    ],
)
def test_a_resampler_that_cannot_work_says_so(counts, resampling, message):
    with pytest.raises(InputError, match=message):
        fit(*clouds(counts, 50), resampling=resampling)


def test_the_network_alone_averages_probabilities_over_the_classes_it_saw():
    crops = np.array([[[0.5, 0.3, 0.2], [0.1, 0.7, 0.2]]])
    found = Classifier(np.array([0, 1]), "mean", None).probabilities(
        Embedding(np.zeros((1, 2, 3)), crops)
    )
    np.testing.assert_allclose(found, [[3 / 8, 5 / 8, 0]])


def test_the_default_grid_has_each_of_the_thesis_settings_once(tmp_path):
    assert len(cells_of(HotspotConfig(output=tmp_path))) == 6 * (1 + 2 * 2 * 6) + 1


def test_a_sweep_trains_each_network_once_resumes_and_survives_a_bad_cell(
    temporal, project, monkeypatch
):
    tuned, tune = [], PublishedTrainer.tune

    def interrupted_once(self, rows):
        tuned.append(rows)
        if len(tuned) == 2:
            raise KeyboardInterrupt
        return tune(self, rows)

    monkeypatch.setattr(PublishedTrainer, "tune", interrupted_once)
    grid = {
        "method": ["published", "temporal"],
        "train.augmentation": ["none", "RD5"],
        "train.classifier": ["network", "svm"],
        "train.resampling": ["none", "SMOTE"],
    }
    data = {
        key: str(temporal.folder / name)
        for key, name in (("videos", "train"), ("labels", "labels.csv"))
    }
    project.configure(**data, train={"crop_size": 32, "epochs": 1}, sweep={"grid": grid})
    assert project.invoke("hotspot sweep").exit_code == 130
    summary = project.run("hotspot sweep")
    assert len(tuned) == 3
    assert (summary["cells"], summary["could_not_run"]) == (7, 2)
    assert summary["winner"] == {"method": "temporal"}
    table = pd.read_csv(project.output / "sweep.csv")
    assert table["failed"].dropna().str.contains("SMOTE needs 6 tracks").sum() == 2
    assert table["macro_f1"].notna().sum() == 5
    split = json.loads((project.output / "sweep.json").read_text())["split"]
    assert sorted(group for part in split.values() for group in part) == ["3040", "3041", "3042"]
    assert len(tuned[0]) == 26
    assert project.run("hotspot sweep")["skipped"]
    wider = yaml.safe_dump({**grid, "train.fusion": ["mean"]}, default_flow_style=True, width=999)
    assert not project.run("hotspot sweep", f"sweep.grid={wider}")["skipped"]
    assert len(tuned) == 3


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sweep.grid.classifier=[svm]", "Did you mean 'train.classifier'?"),
        ("sweep.grid.train.holdout=[0.1]", "cannot vary 'train.holdout'"),
        ("sweep.grid.train.classifier=[forest]", "'train.classifier' should be"),
        ("sweep.grid.train.classifier=[svm]", "no cell reads train.classifier"),
        ("train.split_by=camera", "A sweep needs one camera"),
        ("train.split_by=day", "Cannot tell the day from the name 'shot3040_cam0'"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(temporal, setting, message):
    assert message in temporal.refused("hotspot sweep", setting)


def test_the_repeatable_gradients_are_autograds():
    torch.manual_seed(0)
    layers = nn.Sequential(
        Bottleneck(16, 4, 2, nn.Conv2d(16, 16, 1, 2, bias=False)), Bottleneck(16, 4)
    )
    images, plain = torch.randn(6, 16, 8, 8), deepcopy(layers)
    plain(images).square().sum().backward()
    with repeatable_backward(layers, images.device) as backward:
        backward(layers(images).square().sum())
    for found, expected in zip(layers.parameters(), plain.parameters(), strict=True):
        assert found.requires_grad
        torch.testing.assert_close(found.grad, expected.grad, rtol=1e-3, atol=1e-3)
