"""The commands that hand results on."""

import click

COMMANDS: list[click.Command] = []
