"""Print a table of timings. Arguments pick the cases whose names hold them."""

import sys

from benchmarks import formats, scans
from benchmarks.timing import best_time

CASES = [*scans.CASES, *formats.CASES]


def main(words):
    print("| input | sqlr (s) | peer | peer (s) | peer / sqlr | target | peak (MB) | met |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    missed = 0
    for case in CASES:
        if words and not any(word in case.name for word in words):
            continue
        ours, theirs = map(best_time, case.prepare())
        ratio = theirs.seconds / ours.seconds
        met = ratio >= (case.target or 0) and ours.peak_mb < (case.max_mb or float("inf"))
        missed += not met
        target, verdict = (
            (f"{case.target:.2g}", "yes" if met else "NO") if case.target else ("", "")
        )
        print(
            f"| {case.name} | {ours.seconds:.2f} | {case.peer} | {theirs.seconds:.2f} "
            f"| {ratio:.2f} | {target} | {ours.peak_mb:.0f} | {verdict} |",
            flush=True,
        )
    return missed


sys.exit(1 if main(sys.argv[1:]) else 0)
