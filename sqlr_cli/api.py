"""The commands as Python functions. Numerical libraries load on the first call."""

import annotationlib
import contextlib
import difflib
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, cast

from sqlr_cli.options.kinds import Group
from sqlr_cli.options.requests import (
    FitRequest,
    LociRequest,
    MetaRequest,
    QtlRequest,
    ScanRequest,
    ScreenRequest,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sqlr_cli.commands.delivery import Delivered
    from sqlr_cli.results.record import RunRecord

Path = str | os.PathLike[str]


def _command[Returned](
    kind: Callable[..., Group], run: Callable[..., Returned]
) -> Callable[..., Returned]:
    """`run` with its last parameter, a request of this `kind`, given as keywords."""
    keywords = {
        o.name: inspect.Parameter(
            o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=o.annotation
        )
        for o in cast(type[Group], kind).options()
    }
    signature = inspect.signature(run, annotation_format=annotationlib.Format.STRING)
    *leading, _ = signature.parameters.values()
    signature = signature.replace(parameters=[*leading, *keywords.values()])

    @functools.wraps(run)
    def command(*arguments: object, **given: object) -> Returned:
        for name in given.keys() - signature.parameters.keys():
            close = difflib.get_close_matches(name, keywords, 1)
            hint = "".join(f" Did you mean '{option}'?" for option in close)
            raise TypeError(f"There is no option '{name}'.{hint}")
        bound = signature.bind(*arguments, **given)
        return run(*bound.args, kind(**bound.kwargs))

    cast(Any, command).__signature__ = signature
    command.__annotations__ = {name: own.annotation for name, own in keywords.items()}
    return command


def _with_keywords_of[**Keywords, Request: Group](
    kind: Callable[Keywords, Request],
) -> Callable[[Callable[[Request], pd.DataFrame]], Callable[Keywords, pd.DataFrame]]:
    """Give a function of a request that request's keywords, for type checkers and for help()."""
    return functools.partial(_command, kind)


def _with_results_and_keywords_of[**Keywords, Request: Group, Subject](
    kind: Callable[Keywords, Request],
) -> Callable[
    [Callable[[Subject, Request], pd.DataFrame]],
    Callable[Concatenate[Subject, Keywords], pd.DataFrame],
]:
    return functools.partial(_command, kind)


@_with_keywords_of(ScanRequest)
def scan(request: ScanRequest) -> pd.DataFrame:
    """Run SQLR and the F-test for every feature, and return the ranked results.

    The keywords are the options of `sqlr scan`, with underscores. `pheno`, `covar` and `expr` take
    paths or DataFrames, and `genotypes` takes pandas-plink's arrays or a DataFrame of allele
    counts. Files are written only with `out`.

    The run record is the result's `attrs["record"]`. With several traits, the first column is
    `TRAIT` and `attrs["records"]` lists the records. Bad input raises `InputError`.
    """
    from sqlr_cli.commands.scan import run_scan

    return _as_frame(run_scan(request, in_memory=True))


@_with_keywords_of(QtlRequest)
def qtl(request: QtlRequest) -> pd.DataFrame:
    """Map QTLs, and return a row for each gene, or with `trans` for each pair that passes.

    The keywords are the options of `sqlr qtl`. Inputs, files and the record are as in `scan`.
    """
    from sqlr_cli.commands.qtl import run_qtl

    return _as_frame([run_qtl(request, in_memory=True)])


@_with_keywords_of(ScreenRequest)
def screen(request: ScreenRequest) -> pd.DataFrame:
    """Select features by cumulative divergence, and return a row for each step.

    The keywords are the options of `sqlr screen`. Inputs, files and records are as in `scan`.
    """
    from sqlr_cli.commands.screen import run_screen

    return _as_frame(run_screen(request))


@_with_keywords_of(FitRequest)
def fit(request: FitRequest) -> pd.DataFrame:
    """Fit the whole-genome model, and store it in `out` for `scan(model=...)`.

    The keywords are the options of `sqlr fit`. It returns a row for each trait, and the records as
    `scan` does.
    """
    import pandas as pd

    from sqlr_cli.commands.fit import described, run_fit

    records = run_fit(request)
    return _with_records(pd.DataFrame(map(described, records)), records)


@_with_results_and_keywords_of(LociRequest)
def loci(results: Path | pd.DataFrame, request: LociRequest) -> pd.DataFrame:
    """Return a row for each independent signal behind the hits of `scan` or `qtl`.

    `results` is their file or their DataFrame. Inputs that were held in memory must be given again.
    """
    from sqlr_cli.commands.frames import as_file
    from sqlr_cli.commands.loci import run_loci

    with as_file(results, "results") as path:
        return _as_frame([run_loci(path, request)])


@_with_results_and_keywords_of(MetaRequest)
def meta(results: Sequence[Path | pd.DataFrame], request: MetaRequest) -> pd.DataFrame:
    """Combine a list of cohorts' scans, files or DataFrames, and return the ranked results."""
    from sqlr_cli.commands.frames import as_file
    from sqlr_cli.commands.meta import run_meta

    given = results if isinstance(results, list | tuple) else [results]
    with contextlib.ExitStack() as stack:
        paths = [stack.enter_context(as_file(x, f"cohort-{i}")) for i, x in enumerate(given, 1)]
        return _as_frame([run_meta(paths, request, in_memory=True)])


def report(
    results: "Path | pd.DataFrame",
    *,
    out: Path,
    figures: Path | None = None,
    show: str | Sequence[str] = (),
) -> None:
    """Write the page of `sqlr report`, from a results file or the DataFrame of any command."""
    from sqlr_cli.commands.frames import as_file
    from sqlr_cli.commands.report import write_report

    with as_file(results, "results") as path:
        write_report(path, os.fspath(out), None if figures is None else os.fspath(figures), show)


def figure(results: "Path | pd.DataFrame", name: str) -> "Figure":
    """One of the report's figures: a top hit's by its name, or one such as `manhattan` or `qq`."""
    from sqlr_cli.commands.frames import as_file
    from sqlr_cli.commands.report import named_figure

    with as_file(results, "results") as path:
        return named_figure(path, name)


class _Uncopied:
    """pandas copies `attrs` deeply at every step, which takes seconds for many traits or genes."""

    def __deepcopy__(self, memo: object) -> _Uncopied:
        return self


class _Record(_Uncopied, dict[str, Any]):
    pass


class _Records(_Uncopied, list[dict[str, Any]]):
    pass


def _as_frame(results: list[Delivered]) -> pd.DataFrame:
    import pyarrow as pa

    from sqlr_cli.results.columns import with_trait

    tables = [
        with_trait(result.table, result.records[0].trait.name) if len(results) > 1 else result.table
        for result in results
        if result.table is not None  # a shard has none
    ]
    frame = pa.concat_tables(tables or [pa.table({})], promote_options="default").to_pandas()
    return _with_records(frame, [record for result in results for record in result.records])


def _with_records(frame: pd.DataFrame, records: Sequence[RunRecord]) -> pd.DataFrame:
    from sqlr_cli.results.record import as_plain

    plain = list(map(as_plain, records))
    frame.attrs = {"record": _Record(plain[0])} if len(plain) == 1 else {"records": _Records(plain)}
    return frame
