"""Samples, traits and covariates, matched and checked once, at the edge."""
