"""Run a command line through the Python API, to a DataFrame."""

import sys

import sqlr_cli
from sqlr_cli.cli.main import sqlr

command, *arguments = sys.argv[1:]
options = sqlr.commands[command].make_context(command, arguments).params
del options["out"], options["dry_run"]
getattr(sqlr_cli, command)(**options)
