"""Run the checks, or those whose names hold one of the arguments."""

import sys

from threadpoolctl import threadpool_limits

from validation import (
    agreement,
    calibration,
    case_control,
    counts,
    false_hits,
    interactions,
    known,
    loci,
    meta,
    missed_hits,
    outcomes,
    paper,
    power,
    qtl,
    random_intercepts,
    rare,
    relatives,
    screening,
    sets,
    survival,
    sweep,
    thresholds,
    whole_genome,
)
from validation.findings import Skipped

MODULES = [
    agreement,
    known,
    loci,
    meta,
    power,
    qtl,
    calibration,
    false_hits,
    missed_hits,
    counts,
    sweep,
    thresholds,
    outcomes,
    paper,
    sets,
    screening,
    case_control,
    interactions,
    survival,
    rare,
    relatives,
    random_intercepts,
    whole_genome,
]
CHECKS = [check for module in MODULES for check in module.CHECKS]


def main(words):
    missed = 0
    for check in CHECKS:
        name = f"{check.__module__.split('.')[-1]}.{check.__name__}"
        if words and not any(word in name for word in words):
            continue
        print(f"\n{name}: {check.__doc__.splitlines()[0]}", flush=True)
        try:
            for finding in check():
                print(finding, flush=True)
                missed += not finding.met
        except Skipped as reason:
            print(f"skipped: {reason}")
    print(f"\n{missed} target(s) missed")
    return missed


if __name__ == "__main__":
    threadpool_limits(1)
    sys.exit(1 if main(sys.argv[1:]) else 0)
