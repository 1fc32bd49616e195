"""The table of folders in docs/architecture.md is true: each imports only those below it."""

import re

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "sqlr_cli"
ROWS = re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)


@pytest.mark.skipif(not PACKAGE.exists(), reason="needs the source")
def test_each_folder_imports_only_those_below_it():
    assert set(ROWS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    upward = {
        (str(path.relative_to(PACKAGE)), imported)
        for place, folder in enumerate(ROWS)
        for path in (PACKAGE / folder).rglob("*.py")
        for imported in re.findall(r"(?:from|import) sqlr_cli\.(\w+)", path.read_text())
        if imported not in ROWS[place:]
    }
    assert upward == set()
