"""The augment commands, end to end."""

import json
import shutil

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.stats import wasserstein_distance

from tests.augment.files import WRITERS, ramp_shots, write_csv
from tests.conftest import Project


@pytest.fixture
def ramps(project):
    path = write_csv(project.folder, ramp_shots())
    data = {"path": path, "signals": ["n/nG", "a"]}
    return project.configure(method="published", data=data, sample={"count": 40})


def samples_of(project, name="all"):
    with xr.open_dataset(project.output / "samples.h5", group=name) as dataset:
        return dataset["samples"].load()


def run_all(project, *overrides):
    return [project.run(f"augment {name}", *overrides) for name in ("fit", "sample", "evaluate")]


def test_outputs_follow_the_documented_formats(ramps):
    fitted, *_ = run_all(ramps)
    assert fitted["classes"]["all"]["aligned_on"] == "the last sample"
    samples = samples_of(ramps)
    assert samples.sizes == {"sample": 40, "time": 51, "signal": 2}
    assert samples.signal.values.tolist() == ["n/nG", "a"]
    assert samples.time[-1] == 0
    with xr.open_dataset(ramps.output / "model.h5", group="all") as model:
        ramp = model.sel(signal="a")
        np.testing.assert_allclose(ramp["mean"], 101 - ramp.time, atol=0.02)
        assert ramp.derivative.median() == pytest.approx(-1, abs=0.05)
        assert ((model.lower < model["mean"]) & (model["mean"] < model.upper)).all()
        real = ramp.shots.values.ravel()
    metrics = json.loads((ramps.output / "metrics.json").read_text())
    expected = wasserstein_distance(real, samples.sel(signal="a").values.ravel()) / np.ptp(real)
    assert metrics["all"]["wasserstein"]["per_signal"]["a"] == pytest.approx(expected)
    with h5py.File(ramps.output / "samples.h5") as file:
        record = json.loads(file.attrs["provenance"])
    assert (record["format_version"], record["config"]["sample"]["count"]) == (5, 40)


@pytest.mark.parametrize("method", ["method=published", "method=hierarchical"])
def test_a_sample_depends_only_on_seed_class_and_index(ramps, method):
    ramps.run("augment fit", method)

    def drawn(*overrides):
        ramps.run("augment sample --force", method, *overrides)
        return samples_of(ramps).values

    many = drawn("sample.count=700", "jobs=2")
    np.testing.assert_array_equal(drawn("sample.count=1", "jobs=1"), many[:1])
    np.testing.assert_array_equal(drawn("sample.count=600", "jobs=1"), many[:600])
    assert len(np.unique(many[:, -9, 0])) == 700
    assert np.isin(drawn("seed=1")[:, -9], many).mean() < 0.02


def test_current_outputs_are_skipped_even_after_a_move(ramps, tmp_path_factory):
    assert not any(summary["skipped"] for summary in run_all(ramps))
    moved = Project(shutil.copytree(ramps.folder, tmp_path_factory.mktemp("moved") / "project"))
    assert all(summary["skipped"] for summary in run_all(moved, "jobs=1"))
    assert [s["skipped"] for s in run_all(moved, "sample.count=5")] == [True, False, False]
    assert not moved.run("augment fit --force")["skipped"]
    (moved.output / "report.html").unlink()
    assert not moved.run("augment evaluate", "sample.count=5")["skipped"]


def test_stale_upstream_outputs_are_refused(ramps):
    assert "fusiontool augment fit" in ramps.refused("augment sample")
    run_all(ramps)
    message = ramps.refused("augment sample", "data.window=0.2")
    assert "data.window changed. Run `fusiontool augment fit`" in message
    assert "fusiontool augment sample" in ramps.refused("augment evaluate", "sample.count=9")
    write_csv(ramps.folder, ramp_shots(ends=(0.5, 0.6, 0.7)))
    assert "shots.csv changed" in ramps.refused("augment evaluate")
    ramps.run("augment fit")
    assert "fusiontool augment sample" in ramps.refused("augment evaluate")


def test_outputs_of_a_later_format_are_refused_and_kept(ramps):
    ramps.run("augment fit")
    with h5py.File(ramps.output / "model.h5", "a") as file:
        file.attrs["provenance"] = json.dumps({"format_version": 99})
    assert "Upgrade fusiontool" in ramps.refused("augment fit")


@pytest.mark.parametrize("method", ["published", "hierarchical"])
def test_one_shot_a_constant_signal_and_odd_names_are_valid(project, method):
    path = write_csv(project.folder, ramp_shots().assign(**{"$x_1 <b>": 0.0}))
    classes = {"n/nG": [1150805012], "=1+1": [1150805013, 1150805014]}
    project.configure(method=method, data={"path": path, "classes": classes})
    fitted, sampled, _ = run_all(project, "sample.count=20")
    assert fitted["classes"]["n/nG"]["constant"] == ["$x_1 <b>"]
    assert sampled["classes"]["n/nG"].get("colouring", "none") == "none"
    assert abs(samples_of(project, "=1+1").sel(signal="$x_1 <b>")).max() == 0
    metrics = json.loads((project.output / "metrics.json").read_text())
    assert metrics["n/nG"]["correlation_error"]["mean"] is None


@pytest.mark.parametrize("writer", WRITERS)
def test_a_truncated_file_is_named(project, writer):
    name = writer(project.folder, ramp_shots())
    path = next((project.folder / name).glob("*.hdf5"), project.folder / name)
    content = path.read_bytes()
    # Text is cut before a row's last cell. A cut within that cell cannot be seen.
    half = content[: len(content) // 2]
    path.write_bytes(
        half[: half.rfind(b"\n") + 30] if path.suffix == ".dat" else half[: half.rfind(b",")]
    )
    assert path.name in project.configure(data={"path": name}).refused("augment fit")
    assert not list(project.output.iterdir())


def test_a_missing_file_is_named(project):
    assert "gone.h5" in project.configure(data={"path": "gone.h5"}).refused("augment fit")


def test_the_demo_config_runs_on_simulated_shots(shipped):
    project = shipped("demo-augment.yaml")
    project.run("augment simulate")
    fitted, *_ = run_all(project, "data.path=out/simulated/shots.h5", "sample.count=30")
    assert list(fitted["classes"]) == ["locked_mode", "rmp_locked_mode", "density_limit"]
    beta = samples_of(project, "locked_mode").sel(signal="beta_n").mean("sample")
    assert beta[-1] < 0.6 * beta.median()


@pytest.mark.parametrize(
    ("config", "name", "signal", "low", "high", "last_time"),
    [
        ("jtext.yaml", "163kA", "plasma current", 160, 166, -0.055),
        ("mast-disruptionpy.yaml", "all", "ip", 5e5, 8e5, 0),
        ("mast-probes.yaml", "all", "plasma_current", 400, 800, 0),
    ],
)
@pytest.mark.parametrize("method", ["method=published", "method=hierarchical"])
def test_measured_shots(measured, shipped, method, config, name, signal, low, high, last_time):
    project = shipped(config)
    run_all(project, method, "sample.count=100", "evaluate.metrics=[wasserstein, phases]")
    samples = samples_of(project, name).sel(signal=signal)
    assert low < samples.median() < high
    assert float(samples.time[-1]) == pytest.approx(last_time, abs=0.003)


def test_disruption_pys_layouts_give_the_same_samples(measured, project):
    results = []
    for layout in ("dataset.h5", "datatree.nc", "per_shot", "dataframe.csv"):
        path = str(measured / "shots" / "disruptionpy" / layout)
        project.configure(data={"path": path, "signals": ["ip", "n_e"]}, sample={"count": 5})
        project.run("augment fit")
        project.run("augment sample")
        results.append(samples_of(project).values)
    for other in results[1:]:
        np.testing.assert_allclose(other, results[0], rtol=1e-3)
