"""Killed jobs, full disks and runs that meet. FUSIONTOOL_KILLS sets the kills per command."""

import fcntl
import multiprocessing
import os
import resource
import sys
import time
import zlib

import numpy as np
import pytest
from fusiontool.runtime.folder import LOCK_NAME, locked

from fusiontool.cli.main import app
from fusiontool.runtime import outputs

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
    """A record is absent for the instant in which its files are replaced."""
    now = files(folder)
    assert [name for name in now if now[name] != before.get(name)] == []
    lost = before.keys() - now.keys()
    assert [name for name in lost if "provenance" not in name] == []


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
        assert not list(project.output.rglob(f"*{outputs.DRAFT_SUFFIX}"))


def test_a_second_run_waits_but_shards_do_not_wait_for_each_other(project, inputs):
    project.configure(**inputs["augment"])
    with locked(project.output, shared=True):
        assert finish(start(project, "augment fit", "--shard=0/2"))[0] == 0
        process = start(project, "augment fit")
        assert process.said.recv().startswith("Waiting for another run")
        assert not (project.output / "model.h5").exists()
    assert finish(process)[0] == 0
    assert [path.name for path in project.output.iterdir()] == ["model.h5"]


def test_a_file_system_without_locks_still_works(project, inputs, monkeypatch):
    def refuse(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    project.configure(**inputs["augment"]).run("augment fit")
    assert not (project.output / LOCK_NAME).exists()


def test_a_folder_that_a_kill_caught_between_two_renames_comes_back(tmp_path):
    (old := tmp_path / f".model.abcdefgh{outputs.DRAFT_SUFFIX}" / "old").mkdir(parents=True)
    (old / "model.json").touch()
    with locked(tmp_path, shared=False):
        assert (tmp_path / "model" / "model.json").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_outputs_that_belong_together_appear_together(tmp_path):
    def write_one_and_fail():
        with outputs.together():
            outputs.write_text(tmp_path / "first", "new")
            raise KeyboardInterrupt

    (tmp_path / "first").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_one_and_fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
