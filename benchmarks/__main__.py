import argparse
import platform
from importlib import import_module

from fusiontool.runtime.parallel import cpu_budget

SUITES = ("inputs", "statespace", "metrics", "network", "extract", "live")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time fusiontool beside its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    suites = parser.parse_args().suites or SUITES
    print(f"{platform.machine()}, {cpu_budget(None)} CPUs\n")
    print("| Job | fusiontool | Peer | Peer's time | Ratio | Target |\n|---|---|---|---|---|---|")
    for suite in suites:
        for row in import_module(f"benchmarks.{suite}").compare():
            target = f"{row.target:g}x" + ("" if row.ratio >= row.target else ", missed")
            cells = [row.job, _duration(row.ours), row.peer_name, _duration(row.peer)]
            print(f"| {' | '.join(cells)} | {row.ratio:.1f}x | {target} |", flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


main()
