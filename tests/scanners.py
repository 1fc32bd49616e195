"""Scanners made straight from arrays, for the tests of the algebra."""

import numpy as np

from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.models.null_model import CaseControl, Quantity


def everyone(n):
    return SampleView(np.arange(n), n)


def fit(trait, *covariates, **options):
    start = GrowingBasis.of(covariates, len(trait))
    return Quantity(trait, **options).fit(start.basis, start)


def _named(covariates):
    return [Covariate(f"c{i}", values) for i, values in enumerate(covariates)]


def scanner_for(trait, covariates=(), **options):
    return Scanner(fit(trait, *_named(covariates), **options), everyone(len(trait)))


def case_control_scanner(cases, covariates=()):
    start = GrowingBasis.of(_named(covariates), len(cases))
    return Scanner(CaseControl(cases, []).fit(start.basis, start), everyone(len(cases)))
