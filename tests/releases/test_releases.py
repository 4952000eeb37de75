"""What each release really wrote still opens, and counts as fusiontool's own."""

import json
import os
import shutil
import time

import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.augment.files.samples import read_samples
from fusiontool.hotspot.tracking.store import VideoTracks
from tests.conftest import Project
from tests.releases.make import HERE, unpack
from tests.results import assert_same

VERSIONS = sorted(path.name.removesuffix(".tar.xz") for path in HERE.glob("*.tar.xz"))


@pytest.fixture(params=VERSIONS)
def version(request, tmp_path):
    unpack(request.param, tmp_path)
    return request.param


@pytest.fixture
def augment(version, tmp_path):
    return Project(tmp_path / "augment")


@pytest.fixture
def hotspot(version, tmp_path):
    return Project(tmp_path / "hotspot")


def assert_redone_without_force(project, commands):
    for command in commands:
        assert not project.run(command)["skipped"], command
        project.run(command, "output=fresh")
    assert_same(project.output, project.folder / "fresh")
    assert not (project.output / ".fusiontool" / "set-aside").exists()


def test_every_release_has_its_files():
    changelog = (HERE.parents[1] / "CHANGELOG.md").read_text().splitlines()
    assert sorted(line[3:] for line in changelog if line.startswith("## "))[:-1] == VERSIONS


def test_later_commands_accept_a_model_and_samples(augment):
    stored = {name: (augment.output / name).read_bytes() for name in ("model.h5", "samples.h5")}
    with h5py.File(augment.output / "samples.h5") as file:
        assert all(len(read_samples(group, np.s_[:]).values) == 3 for group in file.values())
    assert not augment.run("augment evaluate")["skipped"]
    assert (augment.output / "samples.h5").read_bytes() == stored["samples.h5"]
    augment.run("augment sample", "sample.format=cube")
    assert (augment.output / "model.h5").read_bytes() == stored["model.h5"]
    assert not (augment.output / "samples.nc").exists()
    assert "model.kernel changed" in augment.refused("augment sample", "model.kernel=matern12")
    (shots := augment.folder / "shots.csv").write_text(shots.read_text() + "\n")
    assert "shots.csv changed" in augment.refused("augment sample")


def test_augment_redoes_its_outputs(augment, version):
    assert not augment.run("augment fit")["skipped"]
    # The model of 0.6.0 comes out the same again, so its samples stay good.
    if version != "0.6.0":
        assert "Run `fusiontool augment sample`" in augment.refused("augment evaluate")
    augment.run("augment fit", "output=fresh")
    assert_redone_without_force(augment, ["augment sample", "augment evaluate"])


def test_tracks_open_whole(hotspot):
    table = pd.read_csv(hotspot.output / "tracks.csv").query("video == 'shot101'")
    video = VideoTracks.read(hotspot.output / "tracks" / "shot101.h5")
    columns = [name for name in table if name not in ("video", "time", "region")]
    expected = table.sort_values(["track", "frame"])[columns]
    np.testing.assert_allclose(video.detections[columns], expected, rtol=1e-5, atol=1e-3)
    assert all(video.patches(video.numbers))
    assert len(video.numbers) == 6


def test_classify_accepts_a_model_and_gives_its_labels(hotspot):
    before = pd.read_csv(hotspot.output / "events.csv")
    assert "detect.threshold changed" in hotspot.refused("hotspot classify", "detect.threshold=5")
    assert hotspot.run("hotspot classify --online")["online"]["frames"] == 48
    after = pd.read_csv(hotspot.output / "events.csv")
    both = pd.merge(before, after, on=["video", "track"], validate="1:1")
    assert len(both) == 18
    np.testing.assert_allclose(both["p_hot_spot_x"], both["p_hot_spot_y"], atol=0.05)
    assert not (hotspot.output / "tracks.csv").exists()
    assert not (hotspot.output / "clips").exists()
    with h5py.File(hotspot.folder / "videos" / "shot102.h5", "r+") as file:
        file["frames"][0] += 1
    assert "shot102.h5" in hotspot.refused("hotspot classify")


def test_hotspot_redoes_its_outputs(hotspot):
    shutil.rmtree(hotspot.output / ".verdicts", ignore_errors=True)
    names = ["extract", "train", "classify --online", "review", "export"]
    assert_redone_without_force(hotspot, [f"hotspot {name}" for name in names])
    assert json.loads((hotspot.output / "model" / "provenance.json").read_text())["revision"] > 0


def test_an_edited_table_and_the_users_own_file_survive(hotspot):
    (boxes := hotspot.output / "boxes.csv").write_text("corrected")
    os.utime(boxes, (time.time() + 60,) * 2)
    (hotspot.output / "scores.json").write_text("mine")
    hotspot.run("hotspot classify")
    (kept,) = hotspot.output.glob(".fusiontool/set-aside/*/*")
    assert (kept.name, kept.read_text()) == ("boxes.csv", "corrected")
    assert (hotspot.output / "scores.json").read_text() == "mine"
