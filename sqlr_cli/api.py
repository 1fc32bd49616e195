"""The commands as Python functions. Numerical libraries load on the first call."""

from typing import TYPE_CHECKING, Any

from sqlr_cli.keywords import from_keywords
from sqlr_cli.options import ScanRequest, ScreenRequest

if TYPE_CHECKING:
    import pandas as pd

    from sqlr_cli.jobs.delivery import Result


def scan(**options: Any) -> "pd.DataFrame":
    """Run SQLR and the F-test for every feature, and return the ranked results.

    The keywords are the options of `sqlr scan`, with underscores: `bfile`, `pheno`, `pheno_name`,
    `covar`, `maf` and so on. `pheno`, `covar` and `expr` take paths or DataFrames, and `genotypes`
    takes pandas-plink's arrays or a DataFrame of allele counts. Files are written only with `out`.

    The run record is the result's `attrs["record"]`. With several traits, the first column is
    `TRAIT` and `attrs["records"]` lists the records. Bad input raises `InputError`.
    """
    request = from_keywords(ScanRequest, {**options, "in_memory": True})
    from sqlr_cli.jobs.scan import run_scan

    return _as_frame(run_scan(request))


def screen(**options: Any) -> "pd.DataFrame":
    """Select features by cumulative divergence, and return a row for each step.

    The keywords are the options of `sqlr screen`. Inputs, files and records are as in `scan`.
    """
    request = from_keywords(ScreenRequest, {**options, "in_memory": True})
    from sqlr_cli.jobs.screen import run_screen

    return _as_frame(run_screen(request))


def _as_frame(results: list["Result"]) -> "pd.DataFrame":
    import pandas as pd

    frames = [pd.DataFrame() if r.table is None else r.table.to_pandas() for r in results]
    records = [result.record for result in results]
    if len(frames) == 1:
        frames[0].attrs["record"] = records[0]
        return frames[0]
    for frame, record in zip(frames, records):
        frame.insert(0, "TRAIT", record["trait"]["name"])
    frame = pd.concat(frames, ignore_index=True)
    frame.attrs["records"] = records
    return frame
