"""The run record: what was run, on what, and what came of it. It never holds a sample ID."""

import datetime
import time
from typing import Any

import sqlr_cli
from sqlr_cli.execution.resources import peak_memory_mb
from sqlr_cli.keywords import as_arguments

FORMAT_VERSION = 2


def new_record(
    command: str, request: Any, inputs: dict[str, Any], cohort: dict[str, Any]
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "version": sqlr_cli.__version__,
        "command": command,
        "arguments": as_arguments(request),
        "inputs": inputs,
        **cohort,
    }


def input_paths(record: dict[str, Any]) -> list[str]:
    """The features and tables of a run, which no later command may overwrite."""
    return [str(file["path"]) for key in ("files", "tables") for file in record["inputs"][key]]


class Stopwatch:
    def __init__(self) -> None:
        self._started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._clock = time.perf_counter()

    def describe(self) -> dict[str, Any]:
        return {
            "started": self._started,
            "seconds": round(time.perf_counter() - self._clock, 2),
            "peak_memory_mb": peak_memory_mb(),
        }
