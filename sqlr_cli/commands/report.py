"""`sqlr report`: from results to a page, and to files of its figures."""

import gzip
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.pages.reading import SavedTable
from sqlr_cli.readers.opened import watching
from sqlr_cli.results import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE_FORMATS = ("png", "svg")
_FIGURE_DPI = 300


@watching()
def write_report(
    path: str, out: str, figures: str | None = None, show: str | Sequence[str] = ()
) -> int:
    """Returns the number of figures."""
    import_extra("matplotlib", "plots", "sqlr report")
    from sqlr_cli.pages.charts import render
    from sqlr_cli.pages.kinds import page_of
    from sqlr_cli.pages.sheet import Sheet

    results = SavedTable(path)
    show = [name.strip() for name in show.split(",")] if isinstance(show, str) else show
    if figures is not None:
        _make_folder(figures)
    with files.writing([out], results.inputs) as space:
        html = page_of(results, sheet := Sheet(), show).encode()
        saved = [(chart, format) for chart in sheet.charts if figures for format in _FIGURE_FORMATS]
        targets = [os.path.join(figures or "", f"{chart.name}.{format}") for chart, format in saved]
        space.claims.add(targets, "--figures")
        files.write_chunks(space, out, [gzip.compress(html) if out.endswith(".gz") else html])
        for target, (chart, format) in zip(targets, saved):
            space.stage(target).write_bytes(render(chart, format, _FIGURE_DPI))
    return len(sheet.charts)


@watching()
def named_figure(path: str, name: str) -> Figure:
    import_extra("matplotlib", "plots", "figure()")
    from sqlr_cli.pages.charts import as_figure
    from sqlr_cli.pages.kinds import chart_named

    return as_figure(chart_named(SavedTable(path), name))


def _make_folder(folder: str) -> None:
    if not folder or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise InputError(f"--figures '{folder}' is not a folder. Give the name of one.")
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"--figures {folder}: the folder cannot be written to.")
