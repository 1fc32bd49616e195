"""The `sqlr` command."""

from typing import Any

import click

from sqlr_cli import __version__
from sqlr_cli.cli import options, process, sharing
from sqlr_cli.options import ScanRequest, Simulation, from_keywords
from sqlr_cli.results import summary


@click.group(
    commands=sharing.COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sqlr")
def sqlr() -> None:
    """Genetic association scans that find curved effects as well as straight ones."""


@sqlr.command(cls=options.Command, params=[*options.SCAN])
def scan(dry_run: bool, out: str | None, **given: Any) -> None:
    """Test every feature with SQLR and the F-test, and rank them.

    \b
    Example:
      sqlr scan --bfile cohort --pheno traits.tsv --pheno-name HDL --covar covars.tsv --out hdl.tsv
    """
    with process.reporting(given["quiet"]):
        request = from_keywords(ScanRequest, {**given, "out": "-" if out is None else out})
        from sqlr_cli.jobs.scan import preview_scan, run_scan

        if dry_run:
            click.echo("\n\n".join(map(summary.preview, preview_scan(request))))
            return
        results = run_scan(request)
        process.log.info("\n\n".join(summary.summary(result.record) for result in results))


@sqlr.command(cls=options.Command, params=[*options.SIMULATE])
def simulate(**given: Any) -> None:
    """Write seeded data with known effects.

    \b
    Example:
      sqlr simulate --out trial
      sqlr scan --bfile trial/cohort --pheno trial/traits.tsv --covar trial/covariates.tsv
    """
    with process.reporting():
        request = from_keywords(Simulation, given)
        from sqlr_cli.simulate.datasets import write_dataset

        process.log.info(f"Wrote {', '.join(write_dataset(request))} to {request.out}.")


def main() -> None:
    process.prepare()
    try:
        sqlr(prog_name="sqlr")
    except SystemExit as exit:
        process.leave(int(exit.code or 0))
