"""Errors, and phrases that messages share."""
