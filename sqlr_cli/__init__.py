"""Genetic association scans that find curved effects as well as straight ones."""

from sqlr_cli.api import figure, fit, loci, meta, qtl, report, scan, screen
from sqlr_cli.messages.errors import InputError, SqlrError

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "SqlrError",
    "__version__",
    "figure",
    "fit",
    "loci",
    "meta",
    "qtl",
    "report",
    "scan",
    "screen",
]
