"""Compiled loops. They see arrays only, and each has a slow twin in the tests."""
