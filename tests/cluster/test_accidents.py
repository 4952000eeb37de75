"""Killed jobs, full disks and runs that meet. FUSIONTOOL_KILLS sets the kills per command."""

import fcntl
import multiprocessing
import os
import resource
import shutil
import sys
import time
import zlib

import numpy as np
import pandas as pd
import pytest

from fusiontool.cli.main import app
from fusiontool.runner import placing
from fusiontool.runner.lock import LOCK_NAME, locked
from tests.releases.make import PUBLISHED, write_videos
from tests.results import assert_same

KILLS = int(os.environ.get("FUSIONTOOL_KILLS", 2))
COMMANDS = {
    "augment": ["simulate", "fit", "sample", "evaluate", "benefit"],
    "hotspot": ["simulate", "extract", "review", "export", "train", "classify", "sweep"],
}

# Children start with everything imported, so that a kill hits the work and not the imports.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [f"fusiontool.{group}.stages.{name}" for group, names in COMMANDS.items() for name in names]
)


def command_line(arguments, largest_file, errors):
    sys.stdout = sys.stderr = _Lines(errors)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    app(arguments)


class _Lines:
    """A pipe, since a file would count towards the limit."""

    def __init__(self, pipe):
        self.write, self.flush, self.isatty = pipe.send, lambda: None, lambda: False


def start(project, command, *flags, largest_file=None):
    said, errors = FORKS.Pipe(duplex=False)
    arguments = [*command.split(), str(project.config), *flags]
    process = FORKS.Process(target=command_line, args=(arguments, largest_file, errors))
    process.start()
    errors.close()
    process.said = said
    return process


def finish(process):
    """The exit code, and all that the process printed."""
    words = []
    with pytest.raises(EOFError):  # noqa: PT012
        while True:
            words.append(process.said.recv())
    process.join()
    return process.exitcode, "".join(words)


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    named = {str(path.relative_to(folder)): path for path in paths}
    contents = {name: path.read_bytes() for name, path in named.items() if "/." not in f"/{name}"}
    return {name: (len(content), zlib.crc32(content)) for name, content in contents.items()}


def assert_undamaged(folder, before):
    now = files(folder)
    assert [name for name in now if now[name] != before.get(name)] == []
    assert now.keys() == before.keys()


@pytest.mark.parametrize("group", COMMANDS)
def test_kills_and_a_full_disk_damage_nothing(project, inputs, group):
    project.configure(**inputs[group])
    rng = np.random.default_rng(0)
    for command in (f"{group} {name}" for name in COMMANDS[group]):
        earlier, process = files(project.output), start(project, command)
        started = time.monotonic()
        assert finish(process)[0] == 0
        seconds, before = time.monotonic() - started, files(project.output)
        for moment in rng.uniform(0, seconds, KILLS):
            process = start(project, command, "--force")
            process.join(moment)
            process.kill()
            process.join()
            assert_undamaged(project.output, before)
        largest = max(size for name, (size, _) in before.items() if name not in earlier)
        code, said = finish(start(project, command, "--force", largest_file=largest // 2))
        assert (command, code, said.count("Cannot write")) == (command, 1, 1), said
        assert_undamaged(project.output, before)
        assert finish(start(project, command))[0] == 0
        assert files(project.output) == before
        assert not {"drafts", "parts"} & {p.name for p in project.output.glob(".fusiontool/*")}


def test_a_second_run_waits_but_shards_do_not_wait_for_each_other(project, inputs):
    project.configure(**inputs["augment"])
    with locked(project.output, shared=True):
        assert finish(start(project, "augment fit", "--shard=0/2"))[0] == 0
        process = start(project, "augment fit")
        assert process.said.recv().startswith("Waiting for another run")
        assert not (project.output / "model.h5").exists()
    assert finish(process)[0] == 0
    assert sorted(path.name for path in project.output.iterdir()) == [".fusiontool", "model.h5"]


def test_shards_that_need_the_same_tracks_run_side_by_side(project):
    write_videos(project.folder, "")
    labels = pd.read_csv(project.folder / "labels.csv").query("video == 'shot101'")
    names = [f"shot{number}" for number in range(200, 240)]
    for name in names:
        shutil.copy(project.folder / "videos/shot101.h5", project.folder / f"videos/{name}.h5")
    pd.concat(labels.assign(video=name) for name in names).to_csv(project.folder / "labels.csv")
    project.configure(videos="videos", labels="labels.csv", method="published", train=PUBLISHED)
    # There is one fit, and it belongs to another shard.
    shards = [start(project, "hotspot train", f"--shard={number}/4") for number in (1, 2, 3)]
    assert [finish(shard)[0] for shard in shards] == [0, 0, 0]
    assert not (project.output / ".fusiontool" / "set-aside").exists()


def test_a_file_system_without_locks_still_works(project, inputs, monkeypatch):
    def refuse(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    project.configure(**inputs["augment"]).run("augment fit")
    assert not (project.output / LOCK_NAME).exists()


@pytest.mark.parametrize("renames", range(5))
def test_a_kill_between_two_renames_is_mended(project, inputs, monkeypatch, renames):
    """`train` replaces its record, a folder and three files."""
    project.configure(**inputs["hotspot"]).run("hotspot train", "train.holdout=0")
    move, allowed = placing._move, iter(range(renames))

    def move_until_killed(draft, target):
        if ".fusiontool" not in target.parts and next(allowed, None) is None:
            raise KeyboardInterrupt
        move(draft, target)

    other = ("train.holdout=0", "train.classifier=svm")
    with monkeypatch.context() as patch:
        patch.setattr(placing, "_move", move_until_killed)
        assert project.invoke("hotspot train", *other).exit_code == (130 if renames < 4 else 0)
    project.run("hotspot train", *other)
    project.run("hotspot train", *other, "output=fresh")
    assert_same(project.output, project.folder / "fresh")
