"""The augment commands as whole processes, at the paper's size and at ten times each side."""

from collections.abc import Iterator
from pathlib import Path
from timeit import timeit
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.rows import Row, against, tenfold, within
from benchmarks.timing import Usage, best_times, run, run_once, write_config
from fusiontool.augment import Augmenter
from fusiontool.augment.shots.simulate_whole import simulate_discharge

TITLE = (
    "Whole augment commands. The usual size is 6 shots x 5 signals x 200 steps, and 1000 samples"
)
USUAL = {"steps": 200, "signals": 5, "shots": 6, "samples": 1000}
CONFIGS = Path(__file__).parent.parent / "configs"
METHODS = ("hierarchical", "published")
LINEAR_METRICS = (
    "[wasserstein, mmd, correlation_error, covariance_difference, psd_error, kernel_pca, fpca, som,"
    " phases, unseen, joint_wasserstein, realism]"
)


def measure(folder: Path) -> Iterator[Row]:
    yield from _start_up(folder)
    usual = _project(folder)
    for method in METHODS:
        for command in ("fit", "sample"):
            usage = _time(command, usual, f"method={method}")
            yield within(f"`{command}`, `{method}`", usage, 1.5)
    yield from _others(folder)
    yield from _growth(folder, usual)
    long = _project(folder, steps=100_000)
    for method in METHODS:
        yield within(
            f"`fit`, 100,000 steps, `{method}`", _time("fit", long, f"method={method}"), 30
        )
    for method in METHODS:
        _time("fit", usual, f"method={method}")
        usage = _time("sample", usual, f"method={method}", "sample.count=100000")
        yield within(f"`sample`, 100,000 samples, `{method}`", usage, 10, 1)


def _start_up(folder: Path) -> Iterator[Row]:
    yield within("`--help`", run("--help"), 0.3)
    wrong = write_config(folder / "wrong.yaml", sed=1)
    errors = [
        run(*words, wrong, exit_code=2) for words in (("augment", "fit"), ("hotspot", "train"))
    ]
    yield within("A config error, the slower group", max(errors), 0.3)
    config, cache = _project(folder), str(folder / "numba")
    first = [run_once("augment", name, config, NUMBA_CACHE_DIR=cache) for name in ("fit", "sample")]
    total = Usage(sum(each.seconds for each in first), max(each.gigabytes for each in first))
    yield within("The first `fit` and `sample`, which compile", total, 20)


def _in_memory() -> Row:
    shots = made_up_shots(USUAL["shots"], USUAL["signals"], USUAL["steps"])
    table = pd.concat(pd.DataFrame(columns).assign(shot=k) for k, columns in enumerate(shots))
    (seconds,) = best_times(lambda: Augmenter(onset="phase").fit(table).sample(200))
    job = "`Augmenter`, a fit and 200 samples in a warm process"
    return Row(job, f"{1000 * seconds:.0f} ms", "", "0.2 s", seconds <= 0.2)


def _beside_par(folder: Path) -> Row:
    from deepecho import PARModel

    from fusiontool.hotspot.learning.device import torch_on_one_thread

    rng = np.random.default_rng(0)
    shots = [simulate_discharge(rng, "disruptive", index) for index in range(11)]
    table = pd.concat(pd.DataFrame(shot.columns).assign(shot=k) for k, shot in enumerate(shots))
    table.to_parquet(folder / "whole.parquet")
    config = write_config(folder / "whole.yaml", data={"path": "whole.parquet"})
    ours = sum(_time(command, config).seconds for command in ("fit", "sample"))
    peer, signals = PARModel(cuda=False, verbose=False), table.drop(columns="time_until_disrupt")
    with torch_on_one_thread():
        fitting = timeit(lambda: peer.fit(signals, ["shot"], sequence_index="time"), number=1)
        # It draws one shot at a time, so a tenth of them tells the time of all.
        drawing = 10 * timeit(lambda: peer.sample(USUAL["samples"] // 10), number=1)
    job = "`fit` to 11 simulated whole discharges, and `sample`"
    return against(job, ours, "SDV's PAR", fitting + drawing, 50)


def _others(folder: Path) -> Iterator[Row]:
    yield _in_memory()
    yield _beside_par(folder)
    shots = _project(folder, shots=60).with_suffix(".h5")
    yield within("`inspect`, 60 shots", run("inspect", shots))
    yield within("`init`", run("init", shots, "--force", "--output", folder / "first.yaml"))
    config = CONFIGS / "demo-benefit.yaml"
    here = [f"output={folder / 'benefit'}", f"data.path={folder / 'benefit/simulated/shots.h5'}"]
    yield within("`simulate`, 160 shots", _time("simulate", config, *here))
    yield within(
        "`benefit` on those, 2 splits", _time("benefit", config, *here, "benefit.splits=2")
    )


def _growth(folder: Path, config: Path) -> Iterator[Row]:
    def each_command(config: Path) -> dict[str, Usage]:
        linear = f"evaluate.metrics={LINEAR_METRICS}"
        return {
            "`fit`": _time("fit", config),
            "`sample`": _time("sample", config),
            "`evaluate` without DTW": _time("evaluate", config, linear),
        }

    usual = each_command(config)
    yield within("`evaluate`", _time("evaluate", config))
    for side, size in USUAL.items():
        for name, usage in each_command(_project(folder, **{side: 10 * size})).items():
            if (name, side) != ("`fit`", "samples"):
                yield tenfold(f"{name}, {10 * size:,} {side}", usual[name], usage)


def _time(command: str, config: Path, *overrides: str) -> Usage:
    return run("augment", command, config, "--force", *(f"--set={each}" for each in overrides))


def _project(folder: Path, **changes: int) -> Path:
    sizes, name = USUAL | changes, "-".join(["shots", *changes, *map(str, changes.values())])
    with h5py.File(folder / f"{name}.h5", "w") as file:
        for shot, columns in enumerate(
            made_up_shots(sizes["shots"], sizes["signals"], sizes["steps"])
        ):
            file.create_group(str(shot)).update(columns)
    data, sample = {"path": f"{name}.h5", "onset": "phase"}, {"count": sizes["samples"]}
    return write_config(folder / f"{name}.yaml", data=data, sample=sample)


def made_up_shots(shots: int, signals: int, steps: int) -> Iterator[dict[str, Any]]:
    """Levels with a slow drift and noise, which collapse at the end."""
    rng, time = np.random.default_rng(0), np.linspace(0, 5, steps)
    for _ in range(shots):
        columns = {"time": time, "phase": 1.0 * (time > rng.uniform(4.2, 4.7))}
        for signal in range(signals):
            wander = lfilter([0.02], [1, -0.95], rng.normal(size=steps))
            trend = signal + 2 + 0.1 * rng.normal() - np.exp(3 * (time - 5))
            columns[f"s{signal}"] = trend + wander + 0.02 * rng.normal(size=steps)
        yield columns
