"""`inspect` and `init`."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from fusiontool.cli.main import app
from tests.augment.files import WRITERS, ramp_shots, write_csv
from tests.hotspot.scenes import write_edicam, write_stack
from tests.hotspot.test_containers import BYTES, DEEP, write_gif, write_images


def call(*arguments, exit_code=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def start(project, path, *options):
    call("init", project.folder / path, "-o", project.config, *options)
    return yaml.safe_load(project.config.read_text())


def test_inspect_gives_shots_units_steps_and_gaps(tmp_path):
    table = ramp_shots()
    table.loc[20:29, "a"] = np.nan
    found = call("inspect", tmp_path / write_csv(tmp_path, table.rename(columns={"a": "a [kA]"})))
    assert (found["holds"], found["shots"], found["duration_s"]["most"]) == ("shots", 3, 0.8)
    signal = found["signals"]["a [kA]"]
    assert (signal["units"], signal["step_s"], signal["gaps"]) == ("kA", 0.01, 1)
    assert (signal["longest_gap_s"], signal["missing"]) == pytest.approx((0.11, 10 / len(table)))


def test_inspect_gives_frames_size_depth_and_rate_and_names_a_bad_video(tmp_path):
    write_edicam(tmp_path / "w7x.h5", DEEP, 10**18 + 10**7 * np.r_[0:10, 12:26])
    write_gif(tmp_path / "small.gif", BYTES[:, :100])
    (tmp_path / "broken.mp4").write_text("no")
    found = call("inspect", tmp_path, exit_code=1)
    keys = ["frames", "width", "height", "bit_depth", "frame_rate", "dropped"]
    assert [found["videos"]["w7x"][key] for key in keys] == [24, 500, 360, 12, 100, 2]
    assert [found["videos"]["small"][key] for key in keys] == [24, 500, 100, 8, None, None]
    assert list(found["failures"]) == ["broken"]


@pytest.mark.parametrize("writer", WRITERS)
def test_the_config_for_each_layout_runs_as_it_stands(project, writer):
    start(project, writer(project.folder, ramp_shots()))
    assert project.run("augment fit")["classes"]["all"]["time_range"] == [-0.8, 0]


@pytest.mark.parametrize(
    "path",
    [
        *(
            "jtext",
            "mast_summary",
            "mast_probes/train.csv",
            "hbtep.parquet",
            "other/japanese_vowels.csv",
        ),
        *("other/basic_motions.csv", "disruptionpy/per_shot", "disruptionpy/pandas_table.h5"),
        *("disruptionpy/dataframe.csv", "disruptionpy/dataset.h5", "disruptionpy/datatree.nc"),
    ],
)
def test_the_config_for_measured_shots_runs_as_it_stands(project, measured, path):
    start(project, measured / "shots" / path)
    project.run("augment fit")
    (samples,) = project.run("augment sample", "sample.count=3")["outputs"]
    with h5py.File(samples) as file:
        for group in file.values():
            time, first, last = (group[name][()] for name in ("time", "start", "end"))
            lasts = (time >= first[:, None]) & (time <= last[:, None])
            assert (np.isfinite(group["samples"]) == lasts[:, :, None]).all()


def density_limit_table():
    """The columns of the Open Density Limit Database, with made-up values."""
    rng, (shot, step) = np.random.default_rng(0), np.divmod(np.arange(300 * 30), 30)
    names = ["density", "elongation", "minor_radius", "plasma_current", "toroidal_B_field"]
    signals = {name: 1 + 0.1 * rng.random(len(shot)) for name in [*names, "triangularity"]}
    phase = 1 * ((shot % 3 == 0) & (step > 20))
    keys = {"discharge_ID": shot, "time": 0.3 + step / 100, "density_limit_phase": phase}
    return pd.DataFrame(keys | signals)


def test_init_finds_ids_classes_and_onsets_and_starts_with_few_of_many_shots(project):
    density_limit_table().to_hdf(project.folder / "DL.h5", key="df")
    data = start(project, "DL.h5")["data"]
    assert (data["shot_column"], len(data["signals"])) == ("discharge_ID", 6)
    classes = project.run("augment fit")["classes"]
    assert [found["shots"] for found in classes.values()] == [20, 20]
    assert classes["1"]["onset_range"] == pytest.approx([-0.08, -0.08], abs=1e-4)


def test_the_shipped_config_reads_the_density_limit_database(project, shipped):
    density_limit_table().to_csv(project.folder / "DL.csv")
    classes = shipped("density-limit.yaml").run("augment fit", "data.path=DL.csv")["classes"]
    assert {name: found["shots"] for name, found in classes.items()} == {"0": 200, "1": 100}


def test_init_says_that_it_guesses_milliseconds(project):
    table = ramp_shots()
    start(project, write_csv(project.folder, table.assign(time=1000 * table.time)))
    assert "time_unit: ms  # A guess" in project.config.read_text()
    assert project.run("augment fit")["classes"]["all"]["step"] == 0.01


def test_awkward_names_stay_text_in_the_config(project):
    names = ["<b>", "$x_1", "=1+1", "a: b # c", "null", "1e3", "n/nG", "[x], y"]
    table = ramp_shots()
    table = table[["shot", "time"]].assign(**dict.fromkeys(names, table["n/nG"]))
    table.to_csv(project.folder / "no: #1 [a].csv", index=False)
    assert start(project, "no: #1 [a].csv")["data"]["signals"] == names
    assert list(project.run("augment fit")["classes"]["all"]["hyperparameters"]) == names


def test_the_config_for_images_runs_and_is_not_overwritten(project):
    write_images(project.folder / "shot7", DEEP)
    assert start(project, "shot7")["videos"] == "shot7"
    assert project.run("hotspot review")["tracks"] == 2
    project.config.write_text("mine")
    assert (
        "exists"
        in call("init", project.folder / "shot7", "-o", project.config, exit_code=2)["error"]
    )
    assert project.config.read_text() == "mine"


def test_init_asks_for_a_doubtful_time_axis_and_writes_the_answer(project):
    write_stack(path := project.folder / "video.h5", DEEP.transpose(1, 2, 0))
    assert "video.time_axis" in call("init", path, "-o", project.config, exit_code=2)["error"]
    start(project, path, "--set", "video.time_axis=last")
    assert project.run("hotspot extract")["videos"]["video"]["frames"] == 24


def test_examples_are_written_but_never_over_a_changed_one(tmp_path):
    def examples(*flags):
        return CliRunner().invoke(app, ["examples", str(tmp_path), *flags])

    assert [examples().exit_code, examples().exit_code] == [0, 0]
    config = tmp_path / "configs" / "demo-augment.yaml"
    shipped = config.read_text()
    config.write_text("output: mine")
    assert "demo-augment.yaml" in examples().stderr
    assert config.read_text() == "output: mine"
    assert examples("--force").exit_code == 0
    assert config.read_text() == shipped
