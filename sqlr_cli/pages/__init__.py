"""Finished results, handed on: as a page with figures, or in another tool's format."""
