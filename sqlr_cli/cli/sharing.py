"""The commands that hand results on."""

import functools

import click

from sqlr_cli.cli import options, process
from sqlr_cli.options.running import Output, Quiet

_output = functools.partial(options.Grouped, "Output")
_metadata = functools.partial(options.Grouped, "Metadata (ssf)")

RESULTS = click.Argument(["results"])
_REPORT = [
    _output("--out", "FILE", "The page; - is standard output.", required=True),
    _output("--figures", "FOLDER", "Also save each figure here, as PNG and SVG."),
    _output("--show", "A,B", "Draw these features, in place of the best."),
]
_FORMATS = click.Choice(["ssf", "ldsc"])
_EXPORT = [
    _output("--format", "ssf|ldsc", "GWAS-SSF, or LDSC's columns.", type=_FORMATS, required=True),
    *options.of(Output),
    _metadata("--build", "NAME", "The genome assembly, such as GRCh38. Needed."),
    _metadata("--ancestry", "TEXT", "Such as European. May repeat.", multiple=True),
    _metadata("--technology", "TEXT", "How it was genotyped. May repeat.", multiple=True),
]


@click.command(cls=options.Command, params=[RESULTS, *_REPORT, *options.of(Quiet)])
def report(results: str, out: str, figures: str | None, show: str | None, quiet: bool) -> None:
    """Show the results of any command on one page that opens offline.

    It reads RESULTS and the run record beside it, RESULTS.json.

    \b
    Example:
      sqlr report hdl.tsv --out hdl.html --figures hdl-figures
    """
    with process.reporting(quiet):
        from sqlr_cli.commands.report import write_report

        count = write_report(results, out, figures, show or ())
        process.log.info(
            f"Wrote {out}" + f", and {count} figures to {figures}" * bool(figures) + "."
        )


@click.command(cls=options.Command, params=[RESULTS, *_EXPORT, *options.of(Quiet)])
def export(
    results: str,
    format: str,
    out: str | None,
    build: str | None,
    ancestry: tuple[str, ...] | None,
    technology: tuple[str, ...] | None,
    quiet: bool,
) -> None:
    """Write a scan's linear effects and p-values for other tools.

    \b
    Example:
      sqlr export hdl.tsv --format ssf --build GRCh38 --out hdl.ssf.tsv.gz
      sqlr export hdl.tsv --format ldsc --out hdl.ldsc.tsv.gz
    """
    if format == "ssf" and not build:
        raise click.UsageError("--format ssf needs --build, the genome assembly, such as GRCh38.")
    out = "-" if out is None else out
    with process.reporting(quiet):
        from sqlr_cli.commands.export import export_ldsc, export_ssf
        from sqlr_cli.sumstats.ssf import Submission

        if format == "ssf":
            export_ssf(results, out, Submission(build or "", ancestry or (), technology or ()))
        else:
            export_ldsc(results, out)


COMMANDS: list[click.Command] = [report, export]
