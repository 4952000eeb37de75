"""Time fusiontool beside its peers. A run of all suites rewrites the table in the docs."""

import argparse
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from benchmarks.rows import measure_suite
from fusiontool.runtime.parallel import cpu_budget

SUITES = (
    *("augment", "inputs", "readers", "statespace", "metrics"),
    *("hotspot", "frames", "extract", "workers", "network", "live", "cameras", "review"),
)
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
START, END = "<!-- table -->", "<!-- end -->"
HEADER = ["| Job | Measured | Beside | Target |", "|---|---|---|---|"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    chosen = parser.parse_args().suites
    lines = [_machine(), "", *HEADER]
    print(*lines, sep="\n", flush=True)
    # A process for each, so that none inherits another's threads or memory.
    for suite in chosen or SUITES:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            lines += process.submit(measure_suite, suite).result()
    if not chosen:
        before, _, rest = PAGE.read_text().partition(START)
        PAGE.write_text("\n".join([before + START, "", *lines, "", rest[rest.index(END) :]]))


def _machine() -> str:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    bfloat16 = "with" if "avx512_bf16" in about else "without"
    libraries = ", ".join(f"{each} {version(each)}" for each in ("numba", "numpy", "torch"))
    return (
        f"{cpu_budget(None)} cores of {name[1] if name else platform.machine()}, {bfloat16} "
        f"bfloat16. Python {platform.python_version()}, {libraries}."
    )


if __name__ == "__main__":
    main()
