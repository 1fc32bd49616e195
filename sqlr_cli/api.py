"""The commands as Python functions. Numerical libraries load on the first call."""

import difflib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from sqlr_cli.options.kinds import Group
from sqlr_cli.options.requests import FitRequest, QtlRequest, ScanRequest, ScreenRequest

if TYPE_CHECKING:
    import pandas as pd

    from sqlr_cli.commands.delivery import Delivered
    from sqlr_cli.results.record import RunRecord

Keywords = ParamSpec("Keywords")
Request = TypeVar("Request", bound=Group)
Returned = TypeVar("Returned")


def _with_keywords_of(
    kind: Callable[Keywords, Request],
) -> Callable[[Callable[[Request], Returned]], Callable[Keywords, Returned]]:
    """Give a function of a request that request's keywords, for type checkers and for help()."""
    keywords = {
        o.name: inspect.Parameter(
            o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=o.annotation
        )
        for o in cast(type[Group], kind).options()
    }

    def decorate(run: Callable[[Request], Returned]) -> Callable[Keywords, Returned]:
        @functools.wraps(run)
        def command(*arguments: Keywords.args, **given: Keywords.kwargs) -> Returned:
            for name in given.keys() - keywords:
                close = difflib.get_close_matches(name, keywords, 1)
                hint = "".join(f" Did you mean '{option}'?" for option in close)
                raise TypeError(f"There is no option '{name}'.{hint}")
            return run(kind(*arguments, **given))

        signature = inspect.signature(run).replace(parameters=list(keywords.values()))
        cast(Any, command).__signature__ = signature
        command.__annotations__ = {name: keyword.annotation for name, keyword in keywords.items()}
        return command

    return decorate


@_with_keywords_of(ScanRequest)
def scan(request: ScanRequest) -> "pd.DataFrame":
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
def qtl(request: QtlRequest) -> "pd.DataFrame":
    """Map QTLs, and return a row for each gene, or with `trans` for each pair that passes.

    The keywords are the options of `sqlr qtl`. Inputs, files and the record are as in `scan`.
    """
    from sqlr_cli.commands.qtl import run_qtl

    return _as_frame([run_qtl(request, in_memory=True)])


@_with_keywords_of(ScreenRequest)
def screen(request: ScreenRequest) -> "pd.DataFrame":
    """Select features by cumulative divergence, and return a row for each step.

    The keywords are the options of `sqlr screen`. Inputs, files and records are as in `scan`.
    """
    from sqlr_cli.commands.screen import run_screen

    return _as_frame(run_screen(request))


@_with_keywords_of(FitRequest)
def fit(request: FitRequest) -> "pd.DataFrame":
    """Fit the whole-genome model, and store it in `out` for `scan(model=...)`.

    The keywords are the options of `sqlr fit`. It returns a row for each trait, and the records as
    `scan` does.
    """
    import pandas as pd

    from sqlr_cli.commands.fit import described, run_fit

    records = run_fit(request)
    return _with_records(pd.DataFrame(map(described, records)), records)


class _Uncopied:
    """pandas copies `attrs` deeply at every step, which takes seconds for many traits or genes."""

    def __deepcopy__(self, memo: object) -> "_Uncopied":
        return self


class _Record(_Uncopied, dict[str, Any]):
    pass


class _Records(_Uncopied, list[dict[str, Any]]):
    pass


def _as_frame(results: list["Delivered"]) -> "pd.DataFrame":
    import pyarrow as pa

    from sqlr_cli.results.columns import with_trait

    tables = [
        with_trait(result.table, result.records[0].trait.name) if len(results) > 1 else result.table
        for result in results
        if result.table is not None  # a shard has none
    ]
    frame = pa.concat_tables(tables or [pa.table({})], promote_options="default").to_pandas()
    return _with_records(frame, [record for result in results for record in result.records])


def _with_records(frame: "pd.DataFrame", records: Sequence["RunRecord"]) -> "pd.DataFrame":
    from sqlr_cli.results.record import as_plain

    plain = list(map(as_plain, records))
    frame.attrs = {"record": _Record(plain[0])} if len(plain) == 1 else {"records": _Records(plain)}
    return frame
