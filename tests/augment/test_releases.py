"""What earlier releases stored still opens."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from fusiontool.augment.files.samples import read_samples
from tests.conftest import Project


@pytest.fixture(params=["format-1", "format-2"])
def released(request, tmp_path):
    project = Project(shutil.copytree(Path(__file__).parent / "released", tmp_path / "released"))
    project.output = project.folder / request.param
    project.config.write_text(project.config.read_text().replace("format-2", request.param))
    return project


def test_an_earlier_model_samples_with_the_present_one(released):
    stored = (released.output / "model.h5").read_bytes()
    assert not released.run("augment sample")["skipped"]
    released.run("augment sample", "sample.count=100")
    with h5py.File(released.output / "samples.h5") as file:
        values, _, disruptions, *_ = read_samples(file["all"], np.s_[:])
    assert (released.output / "model.h5").read_bytes() == stored
    assert 40 < np.isfinite(disruptions).sum() < 60
    assert np.isnan(values).any()
    assert -1.4e6 < np.nanmin(values[..., 0]) < np.nanmax(values[..., 0]) < 0
    assert np.nanmax(values[..., 2]) <= 4


def test_earlier_samples_are_scored_and_a_new_fit_outdates_them(released):
    found = released.run("augment evaluate", "evaluate.metrics=wasserstein")["classes"]["all"]
    assert found["wasserstein"] > 0
    assert found["verdict"] == "do not trust"
    released.run("augment sample")
    assert list(released.run("augment fit")["classes"]) == ["disruptive", "quiet"]
    assert list(released.run("augment sample")["classes"]) == ["disruptive", "quiet"]
