"""The normal model of a continuous trait, and its tests."""
