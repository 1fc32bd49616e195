"""`sqlr report`: from results to a page, and to files of its figures."""

import gzip
import os
from collections.abc import Sequence

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.opened import watching
from sqlr_cli.report.reading import SavedResults
from sqlr_cli.results import files

_FIGURE_FORMATS = ("png", "svg")
_FIGURE_DPI = 300


@watching()
def write_report(path: str, out: str, figures: str | None = None, show: Sequence[str] = ()) -> int:
    """Returns the number of figures."""
    import_extra("matplotlib", "plots", "sqlr report")
    from sqlr_cli.report.charts import render
    from sqlr_cli.report.page import Page

    results = SavedResults(path)
    if figures is not None:
        _make_folder(figures)
    with files.writing([out], results.inputs) as space:
        page = Page(results, show)
        saved = [(chart, format) for chart in page.charts if figures for format in _FIGURE_FORMATS]
        targets = [os.path.join(figures or "", f"{chart.name}.{format}") for chart, format in saved]
        space.claims.add(targets, "--figures")
        html = page.html.encode()
        files.write_chunks(space, out, [gzip.compress(html) if out.endswith(".gz") else html])
        for target, (chart, format) in zip(targets, saved):
            space.stage(target).write_bytes(render(chart, format, _FIGURE_DPI))
    return len(page.charts)


def _make_folder(folder: str) -> None:
    if not folder or (os.path.lexists(folder) and not os.path.isdir(folder)):
        raise InputError(f"--figures '{folder}' is not a folder. Give the name of one.")
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"--figures {folder}: the folder cannot be written to.")
