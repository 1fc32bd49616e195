"""The errors that a user sees as one message, without a traceback."""

import importlib
from types import ModuleType

_WITHOUT_NEWER_BUILDS = ("pgen", "vcf", "h5ad")


class SqlrError(Exception):
    """A run cannot go on. The message names the cause and what to do."""


class InputError(SqlrError, ValueError):
    """A file, a table or an option is at fault."""


class Determined(InputError):
    """The covariates leave nothing of a trait to explain."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise SqlrError(
            f"{purpose} needs the {library} library. In sqlr's source folder, run: "
            f'pip install ".[{extra}]" (or, anywhere: pip install {library})'
            + ". If that fails to build, use Python 3.14."
            * (extra in _WITHOUT_NEWER_BUILDS)
        ) from error
