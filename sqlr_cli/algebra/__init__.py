"""Bases, sieves, nested fits and their laws, on arrays."""
