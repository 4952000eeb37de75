"""Time functions in this process, and commands as processes of their own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

PROGRAM = Path(sys.executable).with_name("fusiontool")
# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)
sys.exit(os.waitstatus_to_exitcode(status))
"""
ROUNDS, SECONDS_FOR_ROUNDS = 5, 6


class Usage(NamedTuple):
    seconds: float
    gigabytes: float


def best_times(*functions: Callable[[], object], rounds: int = 5, calls: int = 1) -> list[float]:
    """Warm each function up, then time them in turn, so that a busy spell hits all alike."""
    best = [float("inf")] * len(functions)
    for round_ in range(rounds + 1):
        for index, function in enumerate(functions):
            started = time.perf_counter()
            for _ in range(calls):
                function()
            if round_:
                best[index] = min(best[index], (time.perf_counter() - started) / calls)
    return best


def run_once(*arguments: object, exit_code: int = 0, **variables: str) -> Usage:
    """Run `fusiontool`, from its start to its exit."""
    command = [sys.executable, "-c", _LAUNCHER, PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode != exit_code:
        raise SystemExit(f"fusiontool {arguments} ended with {done.returncode}: {done.stderr}")
    return Usage(*map(float, done.stdout.split()))


def run(*arguments: object, exit_code: int = 0) -> Usage:
    """The best of a few runs, or the only one if it is long."""
    runs: list[Usage] = []
    while len(runs) < ROUNDS and sum(usage.seconds for usage in runs) < SECONDS_FOR_ROUNDS:
        runs.append(run_once(*arguments, exit_code=exit_code))
    return min(runs)


def write_config(path: Path, **values: Any) -> Path:
    path.write_text(json.dumps({"output": path.stem, **values}, default=str))
    return path
