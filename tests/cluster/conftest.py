import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.conftest import Project
from tests.hotspot.test_stages import write_labelled_videos


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The keys of a small experiment for each pipeline."""
    project = Project(tmp_path_factory.mktemp("inputs"))
    write_labelled_videos(project.folder)
    made = project.configure(simulate={"shots": 3}).run("augment simulate")
    firsts = {
        name: made["simulated_classes"][name]["first_shot"] for name in ("locked_mode", "quiet")
    }
    classes = {name: [first, first + 1, first + 2] for name, first in firsts.items()}
    return {
        "augment": {
            "data": {
                "path": made["outputs"][0],
                "signals": ["li", "q95"],
                "classes": classes,
                "window": 0.4,
            },
            "sample": {"count": 1100, "format": "table"},
            "evaluate": {"metrics": ["wasserstein"]},
            "benefit": {
                "splits": 3,
                "training_shots": 2,
                "methods": "jitter",
                "predictors": "xgboost",
                "samples": 5,
            },
        },
        "hotspot": {
            "method": "published",
            "videos": str(project.folder),
            "labels": str(project.folder / "labels.csv"),
            "train": {
                "crop_size": 32,
                "epochs": 2,
                "crops": 2,
                "batch_tracks": 16,
                "search": False,
            },
            "sweep": {"grid": {"train.epochs": [1, 2], "train.classifier": ["network", "svm"]}},
            "classify": {"clips": True, "coco": True},
            "simulate": {"cameras": 2, "discharges": 1, "frames": 20, "width": 320, "height": 256},
        },
    }


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """A cluster of this one machine, on loopback and without accounting."""
    is_possible = shutil.which("slurmctld") and shutil.which("munged") and os.geteuid() == 0
    if not is_possible and not os.environ.get("CI"):
        pytest.skip("needs root, slurmctld, slurmd and munge")
    home = tmp_path_factory.mktemp("slurm")
    (key := home / "key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    settings = {
        "ClusterName": "tests",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={home / 'socket'}",
        **dict.fromkeys(["StateSaveLocation", "SlurmdSpoolDir"], home),
        **{f"{daemon}PidFile": home / f"{daemon}.pid" for daemon in ("Slurmctld", "Slurmd")},
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000",
        "PartitionName": "tests Nodes=ALL Default=YES",
    }
    (home / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    munge = {
        "key-file": key,
        "socket": home / "socket",
        "pid-file": home / "pid",
        "seed-file": home / "seed",
    }
    daemons = [
        ["munged", "--foreground", "--force", *(f"--{k}={v}" for k, v in munge.items())],
        ["slurmctld", "-D"],
        ["slurmd", "-D", "-N", "localhost"],
    ]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        log = stack.enter_context((home / "log").open("w"))
        for command in daemons:
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.terminate)
            wait_until((home / "socket").exists)
        wait_until(lambda: subprocess.getoutput("sinfo --noheader --format=%t") == "idle")
        stack.callback(subprocess.run, ["scancel", "--partition=tests"])
        yield
