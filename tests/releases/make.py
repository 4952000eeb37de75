"""Have a released commit write the small project that test_releases.py opens.

    python -m tests.releases.make COMMIT

The shots and videos are made up. Of a network, only the tensors that training changed are kept,
and `unpack` puts the others back.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import pandas as pd
import torch
import yaml
from safetensors.torch import load_file, save_file

from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.runtime.seeds import random_stream
from tests.hotspot.scenes import LABEL_COLUMNS

HERE = Path(__file__).parent
NETWORK = Path("hotspot/out/model/network.safetensors")
CONFIGS = {
    "augment": {
        "data": {"path": "shots.csv", "classes": "classes.csv"},
        "model": {"bounds": {"p_rad": [0, 4]}},
        "sample": {"count": 3, "format": "table"},
        "evaluate": {"metrics": ["wasserstein"]},
    },
    "hotspot": {
        "videos": "videos",
        "labels": "labels.csv",
        "frame_rate": 100,
        "train": {"holdout": 0},
    },
}
# At this rate, fine-tuning changes only the batch norms' statistics, so the model is small to keep.
PUBLISHED = {"holdout": 0, "crop_size": 32, "epochs": 1, "learning_rate": 1e-30}
WITH_TEMPORAL_MODEL = "0.3.0"


def write_shots(folder, version):
    shots = pd.read_csv(shutil.copy(HERE / "shots.csv", folder))["shot"].unique()
    pd.DataFrame({"shot": shots, "class": "all"}).to_csv(folder / "classes.csv", index=False)
    data = {"path": "shots.csv"} if version == "0.1.0" else CONFIGS["augment"]["data"]
    return {**CONFIGS["augment"], "data": data}


def write_videos(folder, version, frames=16):
    """In each, three round hot spots that heat up, and three bars that follow the light."""
    (folder / "videos").mkdir()
    (y, x), rows = np.indices((96, 128)), []
    for shot in (101, 102, 103):
        rng = np.random.default_rng(shot)
        light = 1 + 0.1 * rng.normal(size=(frames, 1, 1))
        video = 30 * light + rng.normal(0, 0.6, (frames, 96, 128))
        for track, (row, column) in enumerate(np.ndindex(2, 3)):
            left, top, is_hot = 24 + 40 * column, 26 + 44 * row, (track + shot) % 2
            shape = np.exp(-((x - left) ** 2) / 24 - (y - top) ** 2 / (24 if is_hot else 3))
            video += (
                120 * shape * (np.linspace([[0.8]], 0.8 + frames / 40, frames) if is_hot else light)
            )
            box = (left - 9, top - 8, left + 9, top + 8, ["no_hot_spot", "hot_spot"][is_hot])
            rows += [(f"shot{shot}", frame, track, *box) for frame in range(frames)]
        with h5py.File(folder / "videos" / f"shot{shot}.h5", "w") as file:
            file["frames"] = video.round().astype("u1")
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(folder / "labels.csv", index=False)
    published = {"method": "published", "train": PUBLISHED}
    return CONFIGS["hotspot"] | ({} if version == WITH_TEMPORAL_MODEL else published)


def digest(tensor):
    return hashlib.sha256(tensor.numpy().tobytes()).hexdigest()


def untrained():
    seed = int(random_stream(0, "train").integers(2**31))
    return Network.pretrained(locate_weights(None), seed).state_dict()


def thin(network):
    known = {digest(tensor): name for name, tensor in untrained().items()}
    tensors = load_file(network)
    same = {name: known[d] for name, t in tensors.items() if (d := digest(t)) in known}
    save_file({name: tensors[name] for name in tensors.keys() - same}, network)
    network.with_suffix(".untrained").write_text(json.dumps(same))


def unpack(version, folder):
    with tarfile.open(HERE / f"{version}.tar.xz") as archive:
        archive.extractall(folder)
    network, known = folder / NETWORK, untrained()
    same = json.loads((listing := network.with_suffix(".untrained")).read_text())
    own = {name: torch.clone(tensor) for name, tensor in load_file(network).items()}
    save_file(own | {name: known[source].clone() for name, source in same.items()}, network)
    listing.unlink()
    shutil.copystat(network.with_name("model.json"), network)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(commit, scratch):
    source = subprocess.check_output(["git", "archive", commit, "fusiontool"])
    subprocess.run(["tar", "x", "-C", scratch], input=source, check=True)

    def release(*words):
        command = [sys.executable, "-m", "fusiontool", *words]
        return subprocess.check_output(command, cwd=scratch, text=True)

    version = release("--version").split()[1]
    later = [] if (is_first := version == "0.1.0") else ["review", "export"]
    classify = "classify" if is_first else "classify --online --set classify.clips=true"
    pipelines = {
        "augment": (write_shots, ["fit", "sample", "evaluate"]),
        "hotspot": (write_videos, ["extract", "train", classify, *later]),
    }
    with tarfile.open(HERE / f"{version}.tar.xz", "w:xz") as archive:
        for group, (write_inputs, commands) in pipelines.items():
            (folder := scratch / group).mkdir()
            keys = {"output": "out", **write_inputs(folder, version)}
            (folder / "config.yaml").write_text(yaml.safe_dump(keys))
            for command in commands:
                release(group, *command.split(), f"{group}/config.yaml")
        thin(scratch / NETWORK)
        for group in pipelines:
            archive.add(scratch / group, group, filter=anonymous)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
