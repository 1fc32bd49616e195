"""The `sqlr` command."""

from typing import Any

import click

from sqlr_cli import __version__
from sqlr_cli.cli import options, process, sharing
from sqlr_cli.keywords import from_keywords
from sqlr_cli.options import Running, ScanRequest, ScreenRequest
from sqlr_cli.simulate.options import Simulation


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
        if dry_run:
            return _preview(request)
        from sqlr_cli.jobs.scan import run_scan

        _summarise(run_scan(request))


@sqlr.command(cls=options.Command, params=[*options.SCREEN])
def screen(dry_run: bool, out: str | None, **given: Any) -> None:
    """Pick the few features that matter jointly, by cumulative divergence.

    \b
    Example:
      sqlr screen --expr genes.tsv --pheno traits.tsv --pheno-name HDL --out chosen.tsv
    """
    with process.reporting(given["quiet"]):
        request = from_keywords(ScreenRequest, {**given, "out": "-" if out is None else out})
        if dry_run:
            return _preview(request)
        from sqlr_cli.jobs.screen import run_screen

        _summarise(run_screen(request))


@sqlr.command(cls=options.Command, params=[*options.MERGE])
def merge(parts: tuple[str, ...], out: str | None, **given: Any) -> None:
    """Join the shards of one scan into the result that a single run gives.

    \b
    Example:
      sqlr merge hdl.*.shard --out hdl.tsv
    """
    with process.reporting(given["quiet"]):
        running = from_keywords(Running, given)
        from sqlr_cli.jobs.shards import run_merge

        _summarise([run_merge(parts, "-" if out is None else out, running.threads)])


def _preview(request: ScanRequest | ScreenRequest) -> None:
    from sqlr_cli.jobs.preview import preview
    from sqlr_cli.results import summary

    click.echo("\n\n".join(map(summary.preview, preview(request))))


def _summarise(results: list[Any]) -> None:
    from sqlr_cli.results import summary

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
    process.run(lambda: sqlr(prog_name="sqlr"))
