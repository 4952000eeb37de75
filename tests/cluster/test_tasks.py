"""Results must not depend on who did the work."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from threading import Event

import pytest

from fusiontool.augment.models import drawing
from fusiontool.hotspot.learning.published.checkpoint import TrainingState
from fusiontool.runtime import executors
from fusiontool.runtime import slurm as slurm_module
from fusiontool.runtime.calls import Call
from fusiontool.runtime.config import Experiment, SlurmConfig
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.executors import Locally, run_calls
from tests.cluster.conftest import wait_until
from tests.conftest import Project
from tests.results import assert_same, results

COMMANDS = {
    "augment": ["fit", "sample", "evaluate", "benefit"],
    "hotspot": ["extract", "train", "classify", "sweep"],
}


@pytest.fixture(scope="module")
def plain(inputs, tmp_path_factory):
    """The outputs of one worker."""
    outputs = {}
    for group, commands in COMMANDS.items():
        project = Project(tmp_path_factory.mktemp(group)).configure(**inputs[group], jobs=1)
        for command in commands:
            project.run(f"{group} {command}")
        outputs[group] = project.output
    return outputs


@pytest.mark.parametrize("group", COMMANDS)
def test_shards_and_a_last_run_give_one_runs_result(project, inputs, plain, group, monkeypatch):
    monkeypatch.setattr(drawing, "VALUES_PER_BLOCK", 1)
    project.configure(**inputs[group], jobs=1)
    for command in COMMANDS[group]:
        shards = [project.run(f"{group} {command} --shard {number}/2") for number in (1, 2)]
        assert all(0 < shard["run_now"] == shard["tasks"] for shard in shards)
        assert project.run(f"{group} {command} --shard 0/2")["run_now"] == 0
        with monkeypatch.context() as gathering:
            gathering.setattr(executors, "attempt", None)
            project.run(f"{group} {command}")
    assert_same(project.output, plain[group])


def test_several_workers_give_one_workers_result(project, inputs, plain, monkeypatch):
    monkeypatch.setattr(executors, "SECONDS_WORTH_PROCESSES", 0)
    project.configure(**inputs["augment"], jobs=2)
    for command in COMMANDS["augment"]:
        project.run(f"augment {command}")
    assert_same(project.output, plain["augment"])
    project.configure(**inputs["hotspot"], jobs=2, output="videos").run("hotspot extract")
    assert_same(project.folder / "videos" / "tracks", plain["hotspot"] / "tracks")


@pytest.mark.parametrize("group", COMMANDS)
def test_slurm_gives_the_local_result(project, inputs, plain, slurm, group, monkeypatch):
    # As if from inside another job, whose settings must not be passed on.
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "999999")
    settings = {"cpus": 1, "array_size": 2, "pack_seconds": 1e-6, "time": "10:00"}
    project.configure(**inputs[group], executor="slurm", slurm=settings)
    arrays = 0
    for command in COMMANDS[group]:
        project.run(f"{group} {command}")
        # One checks the videos' health and limits, and one classifies them.
        arrays += 2 if command == "classify" else 1
        assert len(list((project.output / "slurm").glob("*log.out"))) == 2 * arrays
    assert_same(project.output, plain[group])


def work(folder, name, cpus):
    if name == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "refuses":
        raise InputError("no")
    if name.startswith("sleeps"):
        (folder / f"{os.getpid()}.pid").touch()
        time.sleep(600)
    (folder / name).write_text(os.environ["OMP_NUM_THREADS"])


def tasks_named(folder, *names):
    return [Call(name, partial(work, folder, name), (folder / name).exists, 60) for name in names]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_process_that_dies_costs_only_its_own_task(tmp_path, jobs):
    some = tasks_named(tmp_path, "a", "dies", "b", "refuses", "c")
    batch = run_calls(
        "", some, Experiment(output=tmp_path, jobs=jobs), Locally.IN_PROCESSES, keep_going=True
    )
    assert {name: value and str(value) for name, value in batch.items()} == {
        **dict.fromkeys("abc"),
        "dies": "dies: its process died, perhaps for lack of memory.",
        "refuses": "no",
    }
    assert (tmp_path / "c").read_text() == "1"


def test_a_job_that_dies_without_a_word_is_noticed(tmp_path, slurm, monkeypatch):
    monkeypatch.setattr(slurm_module, "GRACE_SECONDS", 1)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    config = Experiment(output=tmp_path, executor="slurm", slurm={"cpus": 1, "array_size": 1})
    some = tasks_named(tmp_path, "a", "dies", "b", "refuses")
    batch = run_calls("", some, config, Locally.IN_TURN, keep_going=True)
    assert (batch["a"], batch["b"], str(batch["refuses"])) == (None, None, "no")
    assert "died" in str(batch["dies"])


def test_the_config_outranks_the_environment_and_sets_any_option(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setenv("SBATCH_PARTITION", "absent")
    settings = {"partition": "tests", "options": {"mem-per-cpu": "1G", "exclusive": "true"}}
    config = Experiment(output=tmp_path, executor="slurm", slurm=settings)
    assert run_calls("", tasks_named(tmp_path, "a"), config, Locally.IN_TURN) == {"a": None}
    job = subprocess.getoutput("scontrol --oneliner show job").splitlines()
    assert any("MinMemoryCPU=1G" in line and "OverSubscribe=NO" in line for line in job)
    config = Experiment(output=tmp_path, executor="slurm")
    with pytest.raises(InputError, match="SLURM refused"):
        run_calls("", tasks_named(tmp_path, "b"), config, Locally.IN_TURN)


def test_jobs_on_another_cluster_are_looked_for_there(tmp_path, monkeypatch):
    """SLURM itself needs its accounting database for this, so these commands stand in."""
    for name in ("squeue", "scancel"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$@" > "$0.log"\necho "CLUSTER: far\n7_0"\n')
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = SlurmConfig(options={"clusters": "far"})
    assert "7_0" in slurm_module._queue(settings)
    slurm_module._cancel("name", settings)
    assert [log.read_text().count("--clusters far") for log in tmp_path.glob("*.log")] == [1, 1]


def test_ctrl_c_cancels_the_jobs(project, inputs, slurm):
    project.configure(
        **inputs["augment"], executor="slurm", slurm={"options": {"begin": "now+600"}}
    )
    command = [sys.executable, "-m", "fusiontool", "augment", "fit", project.config]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        assert any(line.startswith(b"Submitted") for line in process.stderr)
        assert subprocess.getoutput("squeue --noheader --states=PENDING")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    wait_until(lambda: not subprocess.getoutput("squeue --noheader"))
    assert "SLURM refused" in project.refused("augment fit", "slurm.partition=absent")


def test_the_next_run_cancels_the_jobs_of_a_killed_one(project, inputs, slurm):
    project.configure(**inputs["augment"], executor="slurm")
    command = [sys.executable, "-m", "fusiontool", "augment", "fit", project.config]
    later = "--set=slurm.options={begin: now+600}"
    with subprocess.Popen([*command, later], stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"Submitted") for line in process.stderr)
        process.kill()
    assert subprocess.getoutput("squeue --noheader --states=PENDING")
    project.run("augment fit")
    wait_until(lambda: not subprocess.getoutput("squeue --noheader"))


def test_packs_are_bounded_and_worth_a_job():
    many = [Call(str(k), None, None, 1) for k in range(5000)]
    assert len(slurm_module.pack(many[:100], SlurmConfig())) == 1
    packs = slurm_module.pack(many, SlurmConfig(array_size=7))
    assert (len(packs), sorted(task for some in packs for task in some)) == (7, sorted(many))


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("2:30:00", 150), ("1-12", 2160), ("5:30", 5.5)]
)
def test_times_as_slurm_writes_them(text, minutes):
    assert SlurmConfig(time=text).time == minutes


def test_training_resumes_from_its_last_epoch(project, inputs, plain, monkeypatch):
    saved, save = [], TrainingState.save

    def save_and_stop_once(self, path, losses):
        save(self, path, losses)
        saved.append(len(losses))
        if saved == [1, 2, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrainingState, "save", save_and_stop_once)
    assert project.configure(**inputs["hotspot"], jobs=1).invoke("hotspot train").exit_code == 130
    project.run("hotspot train")
    assert saved == [1, 2, 1, 2]
    assert_same(project.output / "model", plain["hotspot"] / "model")
    metrics = [
        json.loads((out / "metrics.json").read_text()) for out in (project.output, plain["hotspot"])
    ]
    assert metrics[0] == metrics[1]


@pytest.mark.parametrize("method", ["temporal", "published"])
def test_a_model_does_not_depend_on_the_cpus(project, inputs, method):
    own = inputs["hotspot"]["train"] if method == "published" else {}
    project.configure(**{**inputs["hotspot"], "method": method, "train": {**own, "holdout": 0}})
    for jobs in (1, 2):
        project.run("hotspot train", f"jobs={jobs}", f"output={jobs}")
    assert_same(project.folder / "1", project.folder / "2")


@pytest.mark.parametrize(("group", "command"), [("augment", "fit"), ("hotspot", "extract")])
def test_the_example_scripts_shard_and_gather(project, inputs, slurm, group, command, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = Path(__file__).parents[2] / "examples" / f"{group}.sbatch"
    submit = ["sbatch", "--parsable", "--cpus-per-task=1", f"--chdir={project.folder}"]
    job = [script, project.configure(**inputs[group]).config, command]
    array = subprocess.check_output([*submit, "--array=1-2", *job], text=True).strip()
    subprocess.run(
        [*submit, "--wait", f"--dependency=afterok:{array}", *job], check=True, timeout=300
    )
    assert "shard: 2/2" in (project.folder / f"slurm-{array}_2.out").read_text()
    assert project.run(f"{group} {command}")["skipped"]


def test_parts_follow_their_class_when_the_classes_change_places(project, inputs, plain):
    project.configure(**inputs["augment"]).run("augment fit --shard 0/2")
    project.run("augment fit")
    project.run("augment sample --shard 0/1")
    data = inputs["augment"]["data"]
    swapped = {**data, "classes": dict(reversed(data["classes"].items()))}
    project.configure(**{**inputs["augment"], "data": swapped}).run(
        "augment fit --force --shard 0/2"
    )
    assert not project.run("augment fit")["skipped"]
    project.run("augment sample")
    found, expected = results(project.output), results(plain["augment"])
    assert found["samples.h5/quiet/samples"] == expected["samples.h5/quiet/samples"]


def test_workers_end_with_a_run_that_is_killed(tmp_path):
    script = (
        "from tests.cluster.test_tasks import *; folder = Path(sys.argv[1]);"
        "some = tasks_named(folder, 'sleeps', 'sleeps too');"
        "run_calls('', some, Experiment(output=folder, jobs=2), Locally.IN_PROCESSES)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2]
    ) as run:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2, 120)
        finally:
            run.kill()
    workers = ",".join(path.stem for path in tmp_path.glob("*.pid"))
    wait_until(lambda: set(subprocess.getoutput(f"ps -o state= -p {workers}").split()) <= {"Z"})


def test_a_failure_in_a_thread_leaves_no_task_running(tmp_path):
    started, ended = Event(), Event()

    def fail(_):
        started.wait(30)
        raise InputError("failed")

    def linger(_):
        started.set()
        time.sleep(0.5)
        ended.set()

    both = [Call(run.__name__, run, lambda: False, 1) for run in (fail, linger)]
    with pytest.raises(InputError, match="failed"):
        run_calls("Testing", both, Experiment(output=tmp_path, jobs=2), Locally.IN_THREADS)
    assert ended.is_set()
