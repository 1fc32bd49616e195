"""Whole-process timings of sqlr beside its peers: `make bench`."""
