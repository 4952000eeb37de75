"""Particular ways in which a rerun could keep something stale, or lose a user's file."""

import json
import os
import shutil
from typing import get_args

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.augment import config as augment_config
from fusiontool.augment.models import methods as augment_methods
from fusiontool.augment.statespace.kernels import ORDERS
from fusiontool.hotspot import config as hotspot_config
from fusiontool.hotspot import methods as hotspot_methods
from fusiontool.hotspot.tasks import tracks
from fusiontool.runtime import fingerprints
from tests.conftest import Project
from tests.test_contract import EXPERIMENTS, experiment, is_due


@pytest.fixture
def shots(tmp_path):
    return experiment(tmp_path / "shots", "augment")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = experiment(tmp_path_factory.mktemp("trained") / "project", "hotspot")
    project.run("hotspot train")
    return project


@pytest.fixture
def videos(trained, tmp_path):
    return Project(shutil.copytree(trained.folder, tmp_path / "videos"))


def set_aside(project):
    return {path.name: path.read_bytes() for path in project.output.glob(".*/set-aside/*/*")}


def test_each_method_that_a_config_can_name_is_registered():
    assert set(get_args(augment_config.Method)) == set(augment_methods.METHODS)
    assert set(get_args(hotspot_config.MethodName)) == set(hotspot_methods.METHODS)
    for method in hotspot_methods.METHODS.values():
        assert all(map(hotspot_methods.imported, (method.trainer, method.model, method.judge)))


def test_force_replaces_no_folder_of_the_users(videos):
    (notes := videos.folder / "model" / "notes.txt").parent.mkdir()
    notes.write_text("mine")
    assert str(notes) in videos.refused("hotspot train --force", "output=.")
    shutil.copy(notes, videos.output / "model")
    assert "notes.txt" in videos.refused("hotspot train --force")
    (videos.output / "events.csv").mkdir()
    assert "events.csv is in the way" in videos.refused("hotspot classify --force")
    assert notes.read_text() == (videos.output / "model" / "notes.txt").read_text() == "mine"


def test_force_sets_a_users_file_aside_but_never_an_input(shots):
    shots.run("augment fit")
    (shots.output / "samples.h5").write_text("mine")
    assert "samples.h5 is not as" in shots.invoke("augment sample --force").stderr
    assert set_aside(shots) == {"samples.h5": b"mine"}
    shutil.copy(shots.folder / "shots.csv", shots.output / "benefit.csv")
    message = shots.refused("augment benefit --force", "data.path=out/benefit.csv")
    assert "would be overwritten" in message


def test_files_that_a_run_does_not_write_are_left_alone(videos):
    shutil.copy(videos.output / "tracks" / "shot101.h5", videos.output / "tracks" / "backup.h5")
    mine = [videos.output / name for name in ("alarms.csv", "tracks/mine.h5", "sweep")]
    for path in mine:
        path.write_text("mine")
    videos.run("hotspot classify")
    videos.run("hotspot sweep")
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert len(list((videos.output / "tracks").iterdir())) == 6


def test_neither_pipeline_takes_the_others_report(videos, shots):
    both = f"output={videos.output}"
    shots.run("augment fit", both)
    shots.run("augment sample", both)
    assert "written by `fusiontool hotspot train`" in shots.refused("augment evaluate", both)
    shots.run("augment evaluate --force", both)
    assert "written by `fusiontool augment evaluate`" in videos.refused("hotspot train")
    assert videos.run("hotspot classify")["videos"]


def test_a_model_that_changes_under_the_same_config_outdates_its_samples(shots, monkeypatch):
    for command in ("fit", "sample", "fit --force"):
        shots.run(f"augment {command}", "jobs=1" if "force" in command else "jobs=2")
    assert shots.run("augment sample")["skipped"]
    monkeypatch.setitem(ORDERS, "matern32", ORDERS["matern12"])
    shots.run("augment fit --force")
    assert "made before model.h5 changed" in shots.refused("augment evaluate")
    assert not shots.run("augment sample")["skipped"]


def test_tracks_that_a_shard_has_changed_outdate_their_table(videos, monkeypatch):
    videos.run("hotspot extract")
    extract = tracks.extract_video

    def extract_nothing(video, config, *others):
        blind = config.model_copy(update={"detect": hotspot_config.DetectConfig(threshold=1e6)})
        return extract(video, blind, *others)

    monkeypatch.setattr(tracks, "extract_video", extract_nothing)
    videos.run("hotspot extract --force --shard 0/1")
    videos.run("hotspot extract")
    assert pd.read_csv(videos.output / "tracks.csv").empty
    assert "needs tracks of two classes" in videos.refused("hotspot train")


def test_classify_removes_a_table_of_tracks_only_if_it_has_outdated_it(videos):
    videos.run("hotspot extract")
    videos.run("hotspot classify --online")
    assert videos.run("hotspot extract")["skipped"]
    assert videos.run("hotspot train")["skipped"]
    videos.run(f"hotspot classify --model {videos.output / 'model'}", "detect.threshold=9")
    assert not (videos.output / "tracks.csv").exists()


def test_a_table_of_tracks_that_has_become_the_labels_stays(videos):
    videos.run("hotspot extract")
    shutil.copy(videos.folder / "labels.csv", table := videos.output / "tracks.csv")
    keys = "labels=out/tracks.csv", "detect.threshold=5"
    assert "would be overwritten" in videos.refused("hotspot extract --force", *keys)
    videos.run("hotspot review", *keys)
    assert table.read_text() == (videos.folder / "labels.csv").read_text()


def test_edited_samples_are_scored_anew(shots):
    for name in ("fit", "sample", "evaluate"):
        before = shots.run(f"augment {name}")
    with h5py.File(shots.output / "samples.h5", "r+") as file:
        file["quiet/samples"][:] *= 3
    after = shots.run("augment evaluate")["classes"]["quiet"]
    assert after["wasserstein"] > 2 * before["classes"]["quiet"]["wasserstein"]
    os.truncate(shots.output / "samples.h5", 5000)
    assert "samples.h5 is damaged" in shots.refused("augment evaluate")


def test_a_linked_model_is_not_trained_over(videos):
    (videos.folder / "other").mkdir()
    (videos.folder / "other" / "model").symlink_to(videos.output / "model")
    assert "The link" in videos.refused("hotspot train --force", "output=other")
    assert videos.run("hotspot train")["skipped"]


def test_a_table_from_another_seed_is_not_current(shots):
    shots.run("augment fit")
    shots.run("augment sample")
    backup = (shots.output / "samples.h5").read_bytes()
    shots.run("augment sample", "seed=1")
    (shots.output / "samples.h5").write_bytes(backup)
    assert is_due(shots, "augment sample")


def test_an_edit_is_kept_in_a_folder_that_was_copied_without_its_records(shots):
    shots.run("augment fit")
    shutil.rmtree(shots.output / ".fusiontool")
    assert shots.run("augment fit")["skipped"]
    with h5py.File(shots.output / "model.h5", "r+") as file:
        file["quiet/mean"][0] += 1
    shots.run("augment fit")
    assert list(set_aside(shots)) == ["model.h5"]


def test_a_video_that_turns_bad_loses_its_tracks_but_one_out_of_reach_does_not(videos):
    videos.run("hotspot extract")
    os.truncate(videos.folder / "videos" / "shot104.h5", 1000)
    assert videos.invoke("hotspot extract").exit_code == 1
    command = f"hotspot classify --model {videos.output / 'model'}"
    videos.run(command, "videos=unmounted", "classify.videos=videos/shot101.h5")
    assert [path.stem[-1] for path in sorted((videos.output / "tracks").iterdir())] == list("123")


def test_a_model_that_was_trained_elsewhere_can_be_copied_in(videos):
    other = "train.classifier=network"
    videos.run("hotspot train", other, "output=gpu")
    shutil.rmtree(videos.output / "model")
    shutil.copytree(videos.folder / "gpu" / "model", videos.output / "model")
    assert videos.run("hotspot classify", other)["videos"]
    assert "before train.classifier" in videos.refused("hotspot classify")
    videos.run("hotspot train")


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("a/times.csv", "b/times.csv")])
def test_side_tables_that_swap_keys_are_noticed(shots, names):
    ids = pd.read_csv(shots.folder / "shots.csv")["shot"].unique()
    for name, time in zip(names, (0.6, 0.7), strict=True):
        (shots.folder / name).parent.mkdir(exist_ok=True)
        pd.DataFrame({"shot": ids, "time": time}).to_csv(shots.folder / name, index=False)
    shots.run("augment fit", f"data.onset={names[0]}", f"data.end={names[1]}")
    swapped = f"data.onset={names[1]}", f"data.end={names[0]}"
    assert "changed. Run" in shots.refused("augment sample", *swapped)


def test_new_frames_are_noticed_beside_a_larger_file(project):
    (folder := project.folder / "shot1").mkdir()
    (folder / "log.bin").write_bytes(bytes(10**6))
    frames = np.random.default_rng(0).integers(20, 30, (12, 32, 32), "u1")
    project.configure(videos="shot1")
    for count in (10, 12):
        for index, frame in enumerate(frames[:count]):
            cv2.imwrite(str(folder / f"{index}.png"), frame)
        assert project.run("hotspot extract")["videos"]["shot1"]["frames"] == count
    (folder / "notes.txt").touch()
    assert project.run("hotspot extract")["skipped"]


@pytest.mark.parametrize("link", ["virtual", "external link", "external storage"])
def test_a_change_behind_an_hdf5_link_is_noticed(project, link):
    frames = np.random.default_rng(0).integers(20, 30, (8, 32, 32), "u1")
    source = project.folder / "source"

    def write_source():
        if link == "external storage":
            frames.tofile(source)
        else:
            with h5py.File(source, "w") as file:
                file["frames"] = frames

    write_source()
    with h5py.File(project.folder / "video.h5", "w") as file:
        if link == "virtual":
            layout = h5py.VirtualLayout(frames.shape, "u1")
            layout[:] = h5py.VirtualSource("source", "frames", frames.shape)
            file.create_virtual_dataset("frames", layout)
        elif link == "external link":
            file["frames"] = h5py.ExternalLink("source", "frames")
        else:
            file.create_dataset("frames", frames.shape, "u1", external=[(source, 0, frames.size)])
    project.configure(videos="video.h5", video={"dataset": "frames"}).run("hotspot extract")
    assert project.run("hotspot extract")["skipped"]
    frames[:, 10:16, 10:16] = 200
    write_source()
    assert project.run("hotspot extract")["videos"]["video"]["tracks"] == 1


def test_a_large_output_survives_a_copy_and_not_an_edit(shots, monkeypatch):
    monkeypatch.setattr(fingerprints._size_and_time, "__defaults__", (0,))
    shots.run("augment fit")
    os.utime(model := shots.output / "model.h5", (0, 0))
    assert shots.run("augment fit")["skipped"]
    with h5py.File(model, "r+") as file:
        file["quiet/mean"][0] += 1
    assert "model.h5 is damaged" in shots.refused("augment sample")


def test_a_record_cannot_claim_a_file_outside_its_folder(shots):
    shots.run("augment fit")
    path, outside = shots.output / ".fusiontool" / "model.h5.record", shots.folder / "classes.csv"
    record = json.loads(path.read_text())
    record["outputs"]["../classes.csv"] = fingerprints.checksum(outside)
    path.write_text(json.dumps(record))
    shots.run("augment fit --force")
    assert outside.exists()


def test_reordered_classes_are_fitted_in_their_new_order(shots):
    for names in ("ab", "ba"):
        data = EXPERIMENTS["augment"]["data"] | {"classes": {n: [500 + (n == "a")] for n in names}}
        assert list(shots.configure(data=data).run("augment fit")["classes"]) == list(names)
