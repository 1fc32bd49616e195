"""The declared options as click takes them, under the headings that --help shows."""

from typing import Any

import click

from sqlr_cli.options.kinds import Group, Option, flag


class Grouped(click.Option):
    """An option that knows its heading. Unless it may repeat, giving it twice is an error."""

    def __init__(
        self, heading: str, name: str, metavar: str | None, help: str, **more: Any
    ) -> None:
        self.heading = heading
        self._repeats = more.pop("multiple", False)
        if metavar is None:
            super().__init__([name], is_flag=True, help=help)
        else:
            more |= {"multiple": True, "callback": self._collect}
            super().__init__([name], metavar=metavar, help=help, **more)

    def _collect(self, context: click.Context, _: click.Parameter, values: tuple[Any, ...]) -> Any:
        if not values or self._repeats:
            return values or None
        if self.metavar and "," in self.metavar:
            return ",".join(values)
        if len(values) > 1:
            raise click.UsageError(f"{self.opts[0]} is given more than once.", context)
        return values[0]


class Command(click.Command):
    """Shows its options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Other"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def of(group: type[Group]) -> list[click.Parameter]:
    return [_for_click(option) for option in group.options() if option.help is not None]


def _for_click(option: Option[Any, Any]) -> Grouped:
    default = option.default
    shown = f"{default:,}" if isinstance(default, int) else default
    notes = [option.help, "May repeat." * option.repeats, f"Default: {shown}." * bool(default)]
    text = " ".join(filter(None, notes))
    more = {"type": option.parse, "multiple": option.repeats}
    return Grouped(option.heading, flag(option.name), option.metavar, text, **more)


DRY_RUN = Grouped("Running", "--dry-run", None, "Show what was read and a forecast; write nothing.")
