"""Combining cohorts from their result files."""
