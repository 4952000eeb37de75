"""Run the installed `watch`, and cameras as processes of their own."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Timer

import numpy as np
import pandas as pd

PROGRAM = Path(sys.executable).with_name("fusiontool")
ALARM_COLUMNS = ["frame", "track", "x0", "y0", "x1", "y1", "time", "p_hot_spot", "reason", "peak"]
ALARM_COLUMNS += ["region", "exceeds", "cleared_frame"]
WRITER = """
import os, sys, time, h5py, numpy as np
frames, target, ending = np.load(sys.argv[1]), sys.argv[2], sys.argv[3]
if not target.endswith(".h5"):
    with open(target, "wb") as pipe:
        pipe.write(frames.tobytes()[: -10 if ending == "dies" else None])
    sys.exit()
with h5py.File(target, "w", libver="latest") as file:
    size = frames.shape[1:]
    data = file.create_dataset(
        "frames", (0, *size), frames.dtype, maxshape=(None, *size), chunks=(1, *size)
    )
    clock = file.create_dataset("time", (0,), float, maxshape=(None,))
    file.swmr_mode = True
    for index, frame in enumerate(frames):
        for dataset, value in ((data, frame), (clock, 5 + index / 100)):
            dataset.resize(index + 1, axis=0)
            if ending == "dies" and index + 1 == len(frames) and dataset is clock:
                file.flush()
                os._exit(1)
            dataset[index] = value
            dataset.flush()
        if ending == "pauses" and index == 9:
            print(flush=True)
            sys.stdin.read()
        time.sleep(0.002)
"""


def camera(target, frames, ending="closes"):
    """Start a process that writes `frames` to an HDF5 file or a pipe.

    One that `dies` does so within its last frame. One that `pauses` does so after ten frames, until
    its stdin is closed.
    """
    np.save(stored := target.with_name(f".{target.name}.npy"), frames)
    command = [sys.executable, "-c", WRITER, stored, target, ending]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def film(target, frames, ending="closes"):
    camera(target, frames, ending).communicate()


@contextmanager
def watching(project, *arguments, **options):
    command = [PROGRAM, "hotspot", "watch", project.config, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # A shell's background job ignores Ctrl-C, and its children would too.
    options.setdefault("preexec_fn", partial(signal.signal, signal.SIGINT, signal.SIG_DFL))
    with subprocess.Popen(command, **pipes, **options) as process:
        deadline = Timer(300, process.kill)
        deadline.start()
        try:
            process.ready = until(process, "ready")[-1]
            assert process.ready.get("event") == "ready"
            yield process
        finally:
            deadline.cancel()
            process.kill()


def until(process, event, count=1):
    """The lines that the process prints up to the `count`th of this kind."""
    lines = []
    for line in process.stdout:
        lines.append(json.loads(line))
        if len(of_kind(lines, event)) == count:
            break
    return lines


def of_kind(lines, *events):
    return [line for line in lines if line.get("event") in events]


def alarms_in(lines):
    """The alarms as alarms.csv has them, where one that lasts to the end is not cleared."""
    which = ["camera", "track", "region", "exceeds"]
    alarms, ends = (pd.DataFrame(of_kind(lines, each)) for each in ("alarm", "cleared"))
    ends = ends.rename(columns={"frame": "cleared_frame", "alarm_frame": "frame"})
    alarms = alarms.merge(ends[[*which, "frame", "cleared_frame", "why"]], validate="1:1")
    assert len(alarms) == len(ends) == len(of_kind(lines, "alarm"))
    alarms["cleared_frame"] = alarms["cleared_frame"].mask(alarms["why"] == "source_ended")
    return _comparable(alarms)


def stored_alarms(project):
    return _comparable(pd.read_csv(project.output / "alarms.csv"))


def _comparable(alarms):
    types = dict.fromkeys(["p_hot_spot", "peak", "cleared_frame"], float)
    texts = {
        name: alarms[name].astype(object).fillna("").astype(str) for name in ("region", "exceeds")
    }
    alarms = alarms[ALARM_COLUMNS].astype(types).assign(**texts)
    return alarms.sort_values(["frame", "track", "region"], ignore_index=True)
