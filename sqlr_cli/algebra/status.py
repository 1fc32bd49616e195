"""Why a feature was not tested. Shards store the numbers, so they never change."""

import enum


class Status(enum.IntEnum):
    ok = 0
    constant = 1
    collinear = 2
    too_few_samples = 3
    constant_trait = 4
    not_finite = 5
    empty = 6
