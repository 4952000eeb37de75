"""Compute nodes: few CPUs, no network, nothing writable; and inputs past the limits."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import h5py
import pytest
from threadpoolctl import threadpool_info

import fusiontool
from fusiontool.runtime.parallel import cpu_budget, limited_threads


def run(project, command, **variables):
    arguments = [sys.executable, "-m", "fusiontool", *command.split(), project.config]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "XDG_", "NUMBA_"))}
    options = {"env": inherited | variables, "cwd": project.folder, "timeout": 300}
    return subprocess.run(arguments, capture_output=True, text=True, **options)


def test_the_budget_is_the_allocations_and_reaches_the_libraries(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert (cpu_budget(None), cpu_budget(3)) == (1, 3)
    later = "import cv2, pyarrow, torch\n"
    later += "print(cv2.getNumThreads(), pyarrow.cpu_count(), torch.get_num_threads())"
    with limited_threads(None):
        assert {cv2.getNumThreads(), *(pool["num_threads"] for pool in threadpool_info())} == {1}
        assert subprocess.check_output([sys.executable, "-c", later]).split() == [b"1"] * 3


def test_a_read_only_install_without_a_home(project, inputs):
    package = project.folder / "fusiontool"
    source = Path(fusiontool.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions would not stop root, but a file in the cache's place stops everyone.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    done = run(project.configure(**inputs["hotspot"]), "hotspot review", HOME=os.devnull)
    assert (done.returncode, (project.output / "review.html").exists()) == (0, True), done.stderr


def test_an_offline_node_names_the_command_that_fetches_the_weights(project, inputs):
    # It takes the connection and never answers, like a firewall that drops packets.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"HF_HOME": str(project.folder), "HF_ENDPOINT": hub, "no_proxy": "127.0.0.1"}
        done = run(project.configure(**inputs["hotspot"]), "hotspot train", **variables)
    assert (done.returncode, "`fusiontool hotspot fetch`" in done.stderr) == (2, True)
    assert not (project.output / "tracks").exists()
    assert Path(project.run("hotspot fetch")["outputs"][0]).stat().st_size > 1e8


def test_hdf5_is_read_without_its_lock(project, inputs):
    with Path(inputs["augment"]["data"]["path"]).open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        project.configure(**inputs["augment"]).run("augment fit")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 5000 + "]" * 5000, "20 levels"),
        ("a: &a [*a]", "500,000 values"),
        (
            "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)),
            "500,000",
        ),
        ("# " + "x" * 5_000_000, "4 MiB"),
        ("output: o\nsample: {count: 1000000000}", "sample.count"),
    ],
    ids=["nesting", "cycle", "aliases", "size", "count"],
)
def test_configs_past_the_limits_are_refused(project, text, message):
    project.config.write_text(text)
    assert message in project.refused("augment fit")


@pytest.mark.parametrize("shape", [(20, 10**6, 10**6), (10**10, 64, 64)])
def test_files_that_claim_too_much_are_refused_unread(project, shape):
    with h5py.File(project.folder / "huge.h5", "w") as file:
        file.create_dataset("frames", shape, "u2", chunks=(1, 64, 64))
    assert "The limits are" in project.configure(videos="huge.h5").refused("hotspot extract")
    with h5py.File(project.folder / "huge.h5", "w") as file:
        for name in ("7/time", "7/a"):
            file.create_dataset(name, (10**12,), "f4", chunks=(1000,))
    assert "the limit is" in project.configure(data={"path": "huge.h5"}).refused("augment fit")


@pytest.mark.parametrize(("group", "command"), [("augment", "fit"), ("hotspot", "extract")])
def test_a_disk_that_is_really_full_gives_one_sentence(project, inputs, group, command):
    project.configure(**inputs[group]).output.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=24k", "tmpfs", project.output]
    ).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        done, left = run(project, f"{group} {command}"), list(project.output.rglob("*.h5"))
    finally:
        subprocess.run(["umount", project.output], check=True)
    assert (done.returncode, left, "Traceback" in done.stderr) == (1, [], False)
    assert done.stderr.endswith(": no space left.\n")
