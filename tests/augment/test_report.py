"""`augment evaluate`'s files, and the report in a browser."""

import json

import pandas as pd
import pytest

from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.report.page import Marked
from studies.export import export
from tests.augment.files import ramp_shots, write_csv
from tests.conftest import Project

FIRST = 1150805012


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("evaluated"))
    table = ramp_shots(ends=(0.5, 0.62, 0.8, 0.7, 0.4, 0.45)).rename(columns={"a": "<b>$x_1"})
    table["unstable"] = 1 * (table.groupby("shot").time.transform("max") - table.time < 0.195)
    classes = {"three": [FIRST, FIRST + 1, FIRST + 2], "single": [FIRST + 3]}
    project.configure(
        method="published",
        data={"path": write_csv(project.folder, table), "classes": classes, "onset": "unstable"},
        sample={"count": 60},
        evaluate={"reference": [FIRST + 4, FIRST + 5], "compare": ["none"], "permutations": 200},
    )
    for command in ("fit", "sample", "evaluate"):
        project.run(f"augment {command}")
    return project


def read_metrics(project):
    return json.loads((project.output / "metrics.json").read_text())


def test_every_metric_has_a_number_with_context_or_a_reason(evaluated):
    metrics = read_metrics(evaluated)
    assert set(METRICS) <= set(metrics["three"])
    assert all(
        metrics["three"][name]["mean"] is not None for name in set(METRICS) - {"realism_auc"}
    )
    assert metrics["three"]["realism_auc"]["reason"] == "it needs 12 shots, and the class has 3"
    distance = metrics["three"]["wasserstein"]
    assert distance["mean"] < distance["one_real_shot"]["mean"] < distance["reference"]["mean"]
    assert distance["compare"]["cross_covariance"]["mean"] == distance["mean"]
    assert distance["compare"]["none"]["mean"] > distance["mean"]
    # The ramp's 51 steps span a fifth of the range; its phases' middles lie 25.5 steps apart.
    between = metrics["three"]["wasserstein_between_phases"]["per_signal"]["<b>$x_1"]
    assert between == pytest.approx(0.255 / 2.5)
    for name in ("correlation_error", "covariance_difference", "fpca_error"):
        assert metrics["single"][name]["mean"] is None
        assert "two shots" in metrics["single"][name]["reason"]
    table = pd.read_csv(evaluated.output / "metrics.csv").set_index(["class", "metric", "of"])
    assert table.sort_index().loc["three", "wasserstein", "reference"]["mean"].iloc[
        0
    ] == pytest.approx(distance["reference"]["mean"])


def test_the_report_opens_in_a_browser(evaluated, browser):
    browser.get((evaluated.output / "report.html").as_uri())
    assert "Wasserstein-1" not in browser.find_element("tag name", "body").text
    assert browser.find_element("tag name", "img").location["y"] < 400
    for fold in browser.find_elements("css selector", "body > details > summary"):
        fold.click()
    text = browser.find_element("tag name", "body").text
    assert "Your samples (" in text
    assert "<b>$x_1" in text
    assert "Not available, as it needs at least two shots" in text
    assert "nan" not in text.split()
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) >= 5 + 3
    assert min(widths) > 500
    assert browser.find_elements("css selector", "td strong")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")
    assert browser.get_log("browser") == []


def test_reference_shots_must_not_be_training_shots(evaluated):
    assert str(FIRST) in evaluated.refused("augment evaluate", f"evaluate.reference={FIRST}")


def test_metrics_can_be_chosen_and_phases_need_onsets(project):
    data = {"path": write_csv(project.folder, ramp_shots())}
    project.configure(data=data, sample={"count": 1}, evaluate={"metrics": ["dtw", "phases"]})
    for command in ("fit", "sample", "evaluate"):
        project.run(f"augment {command}")
    metrics = read_metrics(project)["all"]
    assert {METRICS[name].group for name in metrics.keys() - {"verdict"}} == {
        "dtw",
        "phases",
        "checks",
    }
    assert "data.onset" in metrics["wasserstein_stable"]["reason"]


def test_exported_tables_keep_names_as_text(tmp_path):
    export(tmp_path / "t", "100%", ["$x_1", "a|b"], [["=1+1", Marked(0.12345)]])
    assert (tmp_path / "t.csv").read_text() == "$x_1,a|b\n'=1+1,0.123\n"
    assert (
        "| \\$x\\_1 | a\\|b |\n| --- | --- |\n| =1+1 | **0.123** |"
        in (tmp_path / "t.md").read_text()
    )
    latex = (tmp_path / "t.tex").read_text()
    assert r"\caption{100\%}" in latex
    assert r"\$x\_1 & a\textbar{}b \\" in latex
    assert r"\textbf{0.123}" in latex


def test_a_test_that_could_never_reject_gives_no_p_value(project):
    path = write_csv(project.folder, ramp_shots(ends=[0.5]))
    # One shot among 31 series reaches p = 0.032, and two signals need 0.025.
    project.configure(data={"path": path}, sample={"count": 30}, evaluate={"metrics": "mmd"})
    for command in ("fit", "sample", "evaluate"):
        project.run(f"augment {command}")
    assert "could not find a difference" in read_metrics(project)["all"]["mmd_p_shots"]["reason"]
