"""What every command that writes under `output` promises about reruns and the user's files."""

import json
import os
import shutil
from typing import NamedTuple

import h5py
import pytest
import typer

from fusiontool.cli.main import app
from fusiontool.hotspot.stages import sensitivity
from fusiontool.runner import running
from tests.conftest import Project
from tests.releases.make import PUBLISHED, write_shots, write_videos
from tests.results import assert_same

EXPERIMENTS = {
    "augment": {
        "data": {"path": "shots.csv", "signals": ["ip", "n_e"]},
        "sample": {"count": 20, "format": "table"},
        "evaluate": {"metrics": ["wasserstein"]},
        "benefit": {"splits": 2, "training_shots": 1, "methods": "jitter", "predictors": "xgboost"},
        "simulate": {"shots": 1},
    },
    "hotspot": {
        **{"videos": "videos", "labels": "labels.csv", "frame_rate": 100, "method": "published"},
        "train": {**PUBLISHED, "holdout": 0.2, "search": False, "refit": False},
        "sweep": {"grid": {"train.classifier": ["network", "svm"]}},
        "classify": {"clips": True, "coco": True},
        "simulate": {"cameras": 1, "discharges": 1, "frames": 20, "width": 320, "height": 256},
    },
}


def change_shots(folder):
    path = folder / "shots.csv"
    path.write_text(path.read_text().replace("-4.0029e+05", "-4.1029e+05"))


def change_videos(folder):
    with h5py.File(folder / "videos" / "shot101.h5", "r+") as file:
        file["frames"][:, 24:28, 22:26] += 9
    (folder / "videos" / "shot104.h5").unlink()


def change_labels(folder):
    path = folder / "labels.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


class Case(NamedTuple):
    """A command, those to run `before` it, a `key` that it reads and a change of an input."""

    command: str
    before: list
    key: str
    change: object = None


CASES = [
    Case("augment simulate", [], "simulate.shots=2"),
    Case("augment fit", [], "model.kernel=matern12", change_shots),
    Case("augment sample", ["augment fit"], "sample.format=cube", change_shots),
    Case("augment evaluate", ["augment fit", "augment sample"], "seed=1", change_shots),
    Case("augment benefit", [], "benefit.samples=7", change_shots),
    Case("hotspot simulate", [], "seed=1"),
    Case("hotspot extract", [], "detect.threshold=6", change_videos),
    Case("hotspot review", [], "review.tracks=5", change_videos),
    Case("hotspot export", [], "label_names={hs: anomaly}", change_labels),
    Case("hotspot train", [], "train.classifier=svm", change_labels),
    Case("hotspot sweep", [], "train.fusion=mean", change_labels),
    Case("hotspot classify", ["hotspot train"], "classify.clips=false", change_videos),
    Case("hotspot classify --online", ["hotspot train"], "track.gate=9", change_videos),
    Case("hotspot sensitivity", ["hotspot train"], "seed=1", change_videos),
]


def experiment(folder, group):
    folder.mkdir()
    if group == "augment":
        write_shots(folder, "")
    else:
        write_videos(folder, "", frames=40)
        shutil.copy(folder / "videos" / "shot103.h5", folder / "videos" / "shot104.h5")
    return Project(folder).configure(**EXPERIMENTS[group])


def visible(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name for name in names if not name.parts[0].startswith(".")}


def is_due(project, command, *overrides):
    """Whether the command would write anything. It is stopped before it does."""

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "make", stop)
        result = project.invoke(command, *overrides)
    assert result.exit_code in (0, 130), result.stderr
    return result.exit_code == 130


def test_every_command_that_writes_has_a_case():
    groups = typer.main.get_command(app).commands
    commands = {f"{group} {name}" for group in EXPERIMENTS for name in groups[group].commands}
    assert commands - {case.command for case in CASES} == {"hotspot watch", "hotspot fetch"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.command)
def test_the_contract(case, tmp_path, monkeypatch):
    # Its many passes over implanted events would take minutes.
    monkeypatch.setattr(sensitivity, "observations", lambda *_: [])
    command, project = case.command, experiment(tmp_path / "project", case.command.split()[0])
    output, chain = project.output, [*case.before, command]
    output.mkdir()
    for each in case.before:
        project.run(each)
    earlier = shutil.copytree(output, project.folder / "earlier")
    assert not project.run(command)["skipped"]
    first, own = (
        shutil.copytree(output, tmp_path / "first"),
        sorted(visible(output) - visible(earlier)),
    )

    # A rerun skips, whatever keys it does not read. A copy of the visible files is its own too.
    assert project.run(command, "jobs=1")["skipped"]
    copy = shutil.copytree(output, project.folder / "copy", ignore=shutil.ignore_patterns(".*"))
    project.run(command, "output=copy")
    assert not (copy / ".fusiontool" / "set-aside").exists()

    # A foreign file at any output's name survives, and is named.
    for name in own:
        path = shutil.copytree(earlier, taken := project.folder / "taken") / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        assert str(path) in project.refused(command, "output=taken")
        assert path.read_text() == "mine"
        shutil.rmtree(taken)

    # Each missing or damaged output is redone, and the damaged file is kept.
    for name in own:
        (output / name).rename(spare := tmp_path / "spare")
        assert is_due(project, command), name
        (output / name).write_bytes(spare.read_bytes()[:-1] + b"?")
        assert is_due(project, command), name
        spare.replace(output / name)
    assert not is_due(project, command)
    for name in own:
        os.truncate(output / name, 2)
    project.run(command)
    assert_same(output, first)
    assert len(list(output.glob(".fusiontool/set-aside/*/*"))) == len(own)

    # An output of an earlier revision is accepted by later commands, and redone by its own.
    records = {path: json.loads(path.read_text()) for path in output.rglob("*.record")}
    assert any(command.startswith(record["command"]) for record in records.values())
    for path, record in records.items():
        if writers := [each for each in chain if each.startswith(record["command"])]:
            path.write_text(json.dumps(record | {"revision": record["revision"] - 1}))
            assert [each for each in chain if is_due(project, each)] == writers
            path.write_text(json.dumps(record))

    # A changed key or input reaches every command of the chain, and leaves nothing stale.
    for each in chain:
        summary = project.run(each, case.key)
    assert not summary["skipped"]
    if case.change:
        case.change(project.folder)
        if case.before:
            assert "Run `fusiontool" in project.refused(command, case.key)
        assert not any(project.run(each, case.key)["skipped"] for each in chain)
    for each in chain:
        project.run(each, case.key, "output=fresh")
    assert visible(output) == visible(project.folder / "fresh")
    assert_same(output, project.folder / "fresh")
