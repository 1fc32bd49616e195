"""Where a command runs, and where its results go."""

import os
import re
from dataclasses import dataclass

from sqlr_cli.messages.errors import InputError
from sqlr_cli.options.kinds import Count, File, Flag, Group, Number, Text


@dataclass(kw_only=True, eq=False)
class Quiet(Group):
    heading = "Running"

    quiet: Flag = Flag("Print only warnings and errors.")


@dataclass(kw_only=True, eq=False)
class Running(Quiet):
    threads: Count[int | None] = Count("N", "Default: the CPUs allotted to the job.", 1, 4096)


@dataclass(kw_only=True, eq=False)
class Cluster(Group):
    heading = "Running"

    shard: Text = Text("I/N", "Do part I of N, for sqlr merge.")
    resume: Flag = Flag("Keep finished blocks if stopped, and go on from them.")
    scheduler: Text = Text("ADDRESS", "Run on the Dask cluster at this address.")

    def __post_init__(self) -> None:
        parse_shard(self.shard)
        super().__post_init__()

    @property
    def is_in_parts(self) -> bool:
        return self.resume or self.shard is not None


def parse_shard(text: object) -> tuple[int, int]:
    """The index from 1, and the number of shards."""
    parts = re.fullmatch(r"(\d{1,6})/(\d{1,6})", "1/1" if text is None else str(text))
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise InputError(f"--shard '{text}' is not I/N with I from 1 to N.")
    return int(parts[1]), int(parts[2])


@dataclass(kw_only=True, eq=False)
class Output(Group):
    """`out` may be `-`, standard output."""

    heading = "Output"

    out: File = File("FILE", "The exact file name; .gz compresses. Default: standard output.")


@dataclass(kw_only=True, eq=False)
class ScanOutput(Output):
    pfilter: Number[float | None] = Number("P", "Keep only the rows with P at or below this.", 0, 1)


@dataclass(kw_only=True, eq=False)
class PairsOutput(Group):
    heading = "Output"
    pairs: File = File("FILE", "Also write every pair in the windows: text, .gz or .parquet.")
    pfilter: Number[float | None] = Number(
        "P", "Keep only the pairs with P at or below this.", 0, 1
    )


@dataclass(kw_only=True, eq=False)
class ScreenOutput(Output):
    marginal: File = File("FILE", "Also write every feature's first-step CD and p-value.")

    def __post_init__(self) -> None:
        taken = [os.path.realpath(f"{self.out}{end}") for end in ("", ".json") if self.out]
        if self.marginal and os.path.realpath(self.marginal) in taken:
            raise InputError("--marginal and --out must name different files.")
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class ModelOutput(Group):
    heading = "Output"

    out: File = File("FILE", "The model, of all the traits. It holds individuals' data.")

    def __post_init__(self) -> None:
        if self.out in (None, "-") or "{trait}" in str(self.out):
            raise InputError("sqlr fit needs --out FILE: one file, which holds all the traits.")
        super().__post_init__()
