"""Seeded data with known effects."""
