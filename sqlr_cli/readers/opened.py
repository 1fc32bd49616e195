"""The gate through which every input file is opened."""

import os

from sqlr_cli.errors import InputError


def require_file(path: str) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, not a file.")
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
