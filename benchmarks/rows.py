"""The rows of the table in docs/performance.md."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.timing import Usage

# Ten times the input may cost this many times the time.
MOST_GROWTH = 12


class Row(NamedTuple):
    job: str
    measured: str
    beside: str = ""
    target: str = ""
    is_met: bool = True

    def __str__(self) -> str:
        target = self.target if self.is_met else f"**{self.target}, missed**"
        return f"| {self.job} | {self.measured} | {self.beside} | {target} |"


def measure_suite(name: str) -> list[str]:
    """Print and return the rows of a module that has a `TITLE` and a function `measure`."""
    suite = import_module(f"benchmarks.{name}")
    print(*(lines := [f"| **{suite.TITLE}** | | | |"]), flush=True)
    with TemporaryDirectory() as folder:
        for row in suite.measure(Path(folder)):
            lines.append(str(row))
            print(row, flush=True)
    return lines


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def against(job: str, ours: float, peer_name: str, peer: float, least_ratio: float) -> Row:
    """Seconds for the same job."""
    measured = f"{duration(ours)}, {peer / ours:.3g}x"
    beside = f"{peer_name}: {duration(peer)}"
    return Row(job, measured, beside, f"{least_ratio:g}x", peer / ours >= least_ratio)


def at_rate(job: str, rate: float, least: float) -> Row:
    return Row(job, f"{rate:.0f} frames/s", "", f"{least:g} frames/s", rate >= least)


def within(job: str, usage: Usage, seconds: float = 0, gigabytes: float = 0) -> Row:
    """A limit of 0 is none."""
    limits = {f"{seconds:g} s": seconds, f"{gigabytes:g} GB": gigabytes}
    is_met = all(
        not limit or used <= limit for used, limit in zip(usage, limits.values(), strict=True)
    )
    return Row(job, _used(usage), "", ", ".join(filter(limits.get, limits)), is_met)


def tenfold(job: str, usual: Usage, large: Usage, is_memory_flat: bool = False) -> Row:
    growth = large.seconds / usual.seconds
    is_met = growth <= MOST_GROWTH and not (
        is_memory_flat and large.gigabytes > 1.1 * usual.gigabytes
    )
    target = f"{MOST_GROWTH} times" + ", same memory" * is_memory_flat
    return Row(job, _used(large), f"{growth:.1f} times {_used(usual)}", target, is_met)


def _used(usage: Usage) -> str:
    return f"{duration(usage.seconds)}, {usage.gigabytes:.2f} GB"
