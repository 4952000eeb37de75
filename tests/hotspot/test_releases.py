"""Models and tracks of format 3, which had no change channel, still open and classify."""

import json
import shutil

import h5py
import pandas as pd
import pytest
from numpy.lib.recfunctions import drop_fields

from fusiontool.hotspot.learning.temporal import features, moments
from fusiontool.hotspot.tracking.store import VideoTracks
from tests.conftest import Project

NEW_COLUMNS = {
    "detections": ["rise", "heating", "mirroring", "change_only", "heated"],
    "frames": ["shift_x", "shift_y", "contrast", "texture", "turbulence"],
}


def as_format_3(record):
    record = json.loads(record)
    record["settings"].pop("revision", None)
    return json.dumps({**record, "format_version": 3})


@pytest.fixture(scope="module")
def released(temporal, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("released"))
    shutil.copytree(temporal.folder, project.folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moments, "feature_matrix", lambda *a: features.feature_matrix(*a)[:, :104])
        project.run("hotspot train --force", "train.holdout=0")
    card, record = (project.output / "model" / f"{name}.json" for name in ("model", "provenance"))
    keys = json.loads(card.read_text()).items()
    new_keys = ("without_labels", "views", "heating_limit", "heated_limit")
    card.write_text(json.dumps({key: value for key, value in keys if key not in new_keys}))
    record.write_text(as_format_3(record.read_text()))
    for path in (project.output / "tracks").iterdir():
        with h5py.File(path, "r+") as file:
            for name, columns in NEW_COLUMNS.items():
                file[name] = drop_fields(file.pop(name)[()], columns)
            del file.attrs["blank"]
            file.attrs["provenance"] = as_format_3(file.attrs["provenance"])
    return project


def test_earlier_tracks_open_whole_and_are_extracted_anew(released):
    path = released.output / "tracks" / "shot3040_cam0.h5"
    old = VideoTracks.read(path)
    assert len(old.numbers) == len(list(old.patches(old.numbers))) == 13
    assert not old.detections["rise"].any()
    released.run("hotspot extract")
    new = VideoTracks.read(path)
    assert new.detections["rise"].any()
    pd.testing.assert_frame_equal(old.detections.iloc[:, :15], new.detections.iloc[:, :15])


def test_an_earlier_model_stays_current_and_alarms(released):
    result = released.invoke("hotspot classify --online --json", "train.holdout=0")
    assert "too old to notice an unfamiliar view" in result.stderr
    summary = json.loads(result.stdout)
    assert summary["scores"]["hot_spot"]["f1"] == 1
    assert (summary["online"]["alarms"], summary["online"]["false_alarms"]) == (6, 0)
