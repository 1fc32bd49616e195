"""The `sqlr` command."""

from typing import TYPE_CHECKING, Any

import click

from sqlr_cli import __version__
from sqlr_cli.cli import options, process, sharing
from sqlr_cli.options.requests import (
    FitRequest,
    LociRequest,
    MergeRequest,
    MetaRequest,
    QtlRequest,
    ScanRequest,
    ScreenRequest,
)
from sqlr_cli.options.simulation import Simulation

if TYPE_CHECKING:
    from sqlr_cli.commands.delivery import Delivered

_PARTS = click.Argument(["parts"], nargs=-1, required=True, metavar="PART...")
_COHORTS = click.Argument(["results"], nargs=-1, required=True, metavar="RESULTS...")
_FOLDER = options.Grouped("Output", "--out", "FOLDER", "Where the files go.", required=True)


@click.group(
    commands=sharing.COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sqlr")
def sqlr() -> None:
    """Genetic association scans that find curved effects as well as straight ones."""


@sqlr.command(cls=options.Command, params=[*options.of(ScanRequest), options.DRY_RUN])
def scan(dry_run: bool, out: str | None, **given: Any) -> None:
    """Test every feature with SQLR and the F-test, and rank them.

    \b
    Most scans need no more than this:
      sqlr scan --bfile cohort --pheno traits.tsv --pheno-name HDL \\
          --covar covars.tsv --out hdl.tsv
    Add --kinship loco for relatives, or --dry-run to check the inputs first.
    """
    with process.reporting(given["quiet"]):
        request = ScanRequest(**given, out="-" if out is None else out)
        if dry_run:
            return _preview(request)
        from sqlr_cli.commands.scan import run_scan

        _summarise(run_scan(request))


@sqlr.command(cls=options.Command, params=[*options.of(QtlRequest), options.DRY_RUN])
def qtl(dry_run: bool, out: str | None, **given: Any) -> None:
    """Find each gene's best variant in its window, with a p-value for the gene.

    \b
    Example:
      sqlr qtl --vcf cohort.vcf.gz --expr genes.bed.gz --covar covars.tsv --out egenes.tsv
    """
    with process.reporting(given["quiet"]):
        request = QtlRequest(**given, out="-" if out is None else out)
        if dry_run:
            return _preview(request)
        from sqlr_cli.commands.qtl import run_qtl

        _summarise([run_qtl(request)])


@sqlr.command(cls=options.Command, params=[*options.of(ScreenRequest), options.DRY_RUN])
def screen(dry_run: bool, out: str | None, **given: Any) -> None:
    """Pick the few features that matter jointly, by cumulative divergence.

    \b
    Example:
      sqlr screen --expr genes.tsv --pheno traits.tsv --pheno-name HDL --out chosen.tsv
    """
    with process.reporting(given["quiet"]):
        request = ScreenRequest(**given, out="-" if out is None else out)
        if dry_run:
            return _preview(request)
        from sqlr_cli.commands.screen import run_screen

        _summarise(run_screen(request))


@sqlr.command(cls=options.Command, params=options.of(FitRequest))
def fit(**given: Any) -> None:
    """Fit the whole-genome model once, for scan --model. The filters choose its variants.

    \b
    Example:
      sqlr fit --bfile array --pheno traits.tsv --pheno-name HDL --covar covars.tsv --out hdl.model
    """
    with process.reporting(given["quiet"]):
        request = FitRequest(**given)
        from sqlr_cli.commands.fit import run_fit
        from sqlr_cli.results.summary import summary

        process.log.info("\n\n".join(map(summary, run_fit(request))))


@sqlr.command(cls=options.Command, params=[_PARTS, *options.of(MergeRequest)])
def merge(parts: tuple[str, ...], out: str | None, **given: Any) -> None:
    """Join the shards of one scan into the result that a single run gives.

    \b
    Example:
      sqlr merge hdl.*.shard --out hdl.tsv
    """
    with process.reporting(given["quiet"]):
        request = MergeRequest(**given)
        from sqlr_cli.commands.shards import run_merge

        _summarise([run_merge(parts, "-" if out is None else out, request.threads)])


@sqlr.command(cls=options.Command, params=[sharing.RESULTS, *options.of(LociRequest)])
def loci(results: str, out: str | None, **given: Any) -> None:
    """Find the independent signals behind the hits, and say which are truly not additive.

    It reads the inputs that the run record names, unless options name them anew.

    \b
    Example:
      sqlr loci hdl.tsv --genes genes.gtf.gz --out hdl.loci.tsv
    """
    with process.reporting(given["quiet"]):
        request = LociRequest(**given, out="-" if out is None else out)
        from sqlr_cli.commands.loci import run_loci

        _summarise([run_loci(results, request)])


@sqlr.command(cls=options.Command, params=[_COHORTS, *options.of(MetaRequest)])
def meta(results: tuple[str, ...], out: str | None, **given: Any) -> None:
    """Combine the scans of several cohorts, curves included.

    \b
    Example:
      sqlr meta north.tsv south.tsv --out both.tsv
    """
    with process.reporting(given["quiet"]):
        request = MetaRequest(**given, out="-" if out is None else out)
        from sqlr_cli.commands.meta import run_meta

        _summarise([run_meta(results, request)])


def _preview(request: ScanRequest | ScreenRequest) -> None:
    from sqlr_cli.commands.preview import preview

    click.echo(preview(request))


def _summarise(tables: list[Delivered]) -> None:
    from sqlr_cli.results.summary import summary_of_table

    process.log.info("\n\n".join(summary_of_table(table.records) for table in tables))


@sqlr.command(cls=options.Command, params=[*options.of(Simulation), _FOLDER])
def simulate(out: str, **given: Any) -> None:
    """Write seeded data with known effects.

    \b
    Example:
      sqlr simulate --out trial
      sqlr scan --bfile trial/cohort --pheno trial/traits.tsv --covar trial/covariates.tsv
    """
    with process.reporting():
        request = Simulation(**given)
        from sqlr_cli.simulate.datasets import write_dataset

        process.log.info(f"Wrote {', '.join(write_dataset(request, out))} to {out}.")


def main() -> None:
    process.run(lambda: sqlr(prog_name="sqlr"))
