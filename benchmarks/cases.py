"""Every case, in the order of the table."""

from benchmarks import (
    findings,
    formats,
    models,
    omics,
    options,
    questions,
    relatives,
    reports,
    scale,
    scans,
    sequencing,
    small,
)

_MODULES = (
    scans,
    formats,
    sequencing,
    models,
    questions,
    relatives,
    omics,
    findings,
    scale,
    reports,
    options,
    small,
)


def chosen(words, more=()):
    """The cases whose names hold any of the words; without a word, all."""
    cases = [*(case for module in _MODULES for case in module.CASES), *more]
    return [case for case in cases if not words or any(word in case.name for word in words)]
