"""Run calls as one SLURM job array, through submitit."""

import getpass
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedSubmissionError

from fusiontool.runtime.calls import Call, Outcome, attempt_alone
from fusiontool.runtime.config import Experiment, SlurmConfig
from fusiontool.runtime.errors import FusiontoolError, InputError
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.progress import log

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 15
# A network file system may show a job's result this long after the job has left the queue.
GRACE_SECONDS = 30
MOST_SUBMISSIONS = 3
# `clean_env` hides these too, but they are the user's settings and not the enclosing job's.
# `sbatch` ranks a variable above the job's script, so one is kept only if its option is not set.
KEPT_VARIABLES = {
    "SLURM_CONF": None,
    "SLURM_CLUSTERS": "clusters",
    **{
        f"SBATCH_{option.upper()}": option for option in ("account", "partition", "qos", "clusters")
    },
}
SWITCHES = {"true": True, "yes": True, "false": False, "no": False}

Job = submitit.Job[list[Outcome]]


def run_on_slurm(calls: Sequence[Call], config: Experiment) -> Generator[Outcome]:
    """Yield each call's outcome. If a job dies, its later calls are submitted again."""
    if not all(map(shutil.which, ("sbatch", "squeue", "scancel", "srun"))):
        raise InputError("'executor' is slurm, but SLURM's commands are not on the PATH.")
    for tries_left in reversed(range(MOST_SUBMISSIONS)):
        untried: list[Call] = []
        with _submitted(pack(calls, config.slurm), config) as waiting:
            for job in _as_they_end(list(waiting), config.slurm):
                some = waiting.pop(job)
                if (outcomes := _result(job)) is not None:
                    yield from outcomes
                    continue
                unfinished = [call for call in some if not call.is_done()]
                yield from ((call.name, None) for call in some if call not in unfinished)
                log_file = job.paths.stderr
                for call in unfinished[: 1 if tries_left else None]:
                    reason = f"the job {job.job_id} died, perhaps for lack of time or memory"
                    yield call.name, FusiontoolError(f"{call.name}: {reason}. See {log_file}.")
                untried += unfinished[1:]
        if not (calls := untried):
            return


@contextmanager
def _submitted(
    packs: Sequence[Sequence[Call]], config: Experiment
) -> Iterator[dict[Job, Sequence[Call]]]:
    """Submit and yield the jobs. Those still in the mapping when the block ends are cancelled."""
    # By this name, even jobs whose ids never arrived are found, and those of a killed run.
    name = f"fusiontool-{short_name(str(config.output))[:8]}"
    _cancel(name, config.slurm)
    waiting = None
    try:
        jobs = _submit(packs, config.slurm, config.output / "slurm", name)
        waiting, array = dict(zip(jobs, packs, strict=True)), jobs[0].job_id.partition("_")[0]
        log.info("Submitted %d tasks in %d jobs as %s.", sum(map(len, packs)), len(jobs), array)
        yield waiting
    finally:
        if waiting is None or waiting:
            _cancel(name, config.slurm)
        if waiting:
            log.info("Cancelled the job %s.", array)


def _own_jobs(settings: SlurmConfig) -> list[str]:
    """The arguments with which `squeue` and `scancel` find the user's jobs."""
    clusters = settings.options.get("clusters") or os.environ.get("SBATCH_CLUSTERS")
    return ["--user", getpass.getuser(), *(["--clusters", clusters] if clusters else [])]


def _cancel(name: str, settings: SlurmConfig) -> None:
    command = ["scancel", "--name", name, *_own_jobs(settings)]
    subprocess.run(command, env=_unfiltered(), check=False, start_new_session=True)


def _unfiltered() -> dict[str, str]:
    """The environment without SQUEUE_PARTITION and its like, which would hide jobs."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}


def pack(calls: Sequence[Call], settings: SlurmConfig) -> list[Sequence[Call]]:
    """Deal the calls out to jobs, so that no job is short and there are not too many."""
    worth = ceil(sum(call.seconds for call in calls) / settings.pack_seconds)
    count = max(min(len(calls), settings.array_size, worth), 1)
    return [calls[start::count] for start in range(count)]


def _submit(
    packs: Sequence[Sequence[Call]], settings: SlurmConfig, folder: Path, name: str
) -> list[Job]:
    others = {k.replace("_", "-"): SWITCHES.get(v.lower(), v) for k, v in settings.options.items()}
    options = {
        "job_name": name,
        "partition": settings.partition,
        "account": settings.account,
        "time": ceil(settings.time),
        "mem": None if {"mem-per-cpu", "mem-per-gpu"} & set(others) else settings.memory,
        "cpus_per_task": settings.cpus,
        "gres": f"gpu:{settings.gpus}" if settings.gpus else None,
        "array_parallelism": settings.running or len(packs),
        "additional_parameters": {key: value for key, value in others.items() if value},
        # submitit would otherwise end each job 90 s before its time.
        "signal_delay_s": 1,
    }
    stated = {key for key, value in (options | others).items() if value}
    kept = {
        k: v
        for k, v in os.environ.items()
        if k in KEPT_VARIABLES and KEPT_VARIABLES[k] not in stated
    }
    work = [[(call.name, call.run) for call in some] for some in packs]
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**{key: value for key, value in options.items() if value})
        try:
            return executor.map_array(_run_pack, work, [settings.cpus] * len(work))
        except (FailedSubmissionError, submitit.core.utils.FailedJobError) as error:
            raise InputError(
                f"SLURM refused the jobs. Check the keys under 'slurm'. {error}"
            ) from error


def _run_pack(work: list[tuple[str, Callable[[int], Any]]], cpus: int) -> list[Outcome]:
    # submitit ignores SIGTERM, and a cancelled job would go on writing.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return [attempt_alone(name, run, cpus) for name, run in work]


def _as_they_end(jobs: Sequence[Job], settings: SlurmConfig) -> Generator[Job]:
    """Yield jobs as they end, judged by their files and the queue: many sites lack `sacct`."""
    last_seen, pause = dict.fromkeys(jobs, time.monotonic()), FIRST_POLL_SECONDS
    while last_seen:
        time.sleep(pause)
        pause, queued = min(1.2 * pause, LONGEST_POLL_SECONDS), _queue(settings)
        for job, seen in list(last_seen.items()):
            if queued is None or job.job_id in queued:
                seen = last_seen[job] = time.monotonic()
            if job.paths.result_pickle.exists() or time.monotonic() - seen > GRACE_SECONDS:
                del last_seen[job]
                yield job


def _queue(settings: SlurmConfig) -> set[str] | None:
    """The user's jobs, or None while the controller does not answer."""
    command = ["squeue", "--all", "--array", "--noheader", "-o%i", *_own_jobs(settings)]
    answer = subprocess.run(command, capture_output=True, text=True, env=_unfiltered(), check=False)
    if answer.returncode:
        log.warning(
            "squeue failed, so a job that dies is not noticed yet: %s", answer.stderr.strip()
        )
    return None if answer.returncode else set(answer.stdout.split())


def _result(job: Job) -> list[Outcome] | None:
    try:
        is_whole = job.paths.result_pickle.exists() and job.exception() is None
        return job.result() if is_whole else None
    finally:
        for path in (job.paths.submitted_pickle, job.paths.result_pickle):
            path.unlink(missing_ok=True)
