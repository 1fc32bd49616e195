"""Print a table of timings. Arguments pick the cases whose names hold them."""

import sys

from benchmarks.cases import chosen
from benchmarks.timing import api_time, best_time, time_once
from validation.findings import Skipped


def measure(case):
    """The cells of a case's row, and whether it met its targets."""
    commands = case.prepare()
    ours, theirs = map(best_time, commands)
    peak = time_once(commands[0], in_all=True).peak_mb if case.in_all else ours.peak_mb
    api = None if case.in_all else api_time(commands[0])
    ratio = theirs.seconds / ours.seconds
    met = ratio >= (case.target or 0) and peak < (case.max_mb or float("inf"))
    target = f"{case.target:.2g}{'' if met else ', missed'}" if case.target else ""
    memory = f"{peak:,.0f}{' in all' * case.in_all}"
    return [
        f"{ours.seconds:.3g}",
        f"{api.seconds:.3g}" if api else "",
        case.peer,
        f"{theirs.seconds:.3g}",
        f"{ratio:.3g}",
        target,
        memory,
    ], met


def main(words):
    print("| input | sqlr (s) | API (s) | peer | peer (s) | peer / sqlr | target | MB |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    missed = 0
    for case in chosen(words):
        try:
            cells, met = measure(case)
        except Skipped as reason:
            cells, met = [f"skipped: {reason}"], True
        missed += not met
        print(f"| {' | '.join([case.name, *cells])} |", flush=True)
    return missed


sys.exit(1 if main(sys.argv[1:]) else 0)
