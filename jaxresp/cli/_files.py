"""The options of every command that reads a record."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..errors import InputError

REPORT_FILES = ("report.html", "links.csv", "response.csv")
EQUATION_FILES = ("equations.txt", "equations.tex", "fronts.csv", "fronts.png")
OPTIONS = (
    click.option("--column", "columns", multiple=True, help="A variable to use. Repeat it for each; all by default."),
    click.option("--time", help="The column that holds the time, or 'none'. By default it is found."),
    click.option("--trajectory", help="The column that separates runs, if it is not found by its name."),
    click.option("--day-first/--month-first", "dayfirst", default=None, help="How to read a date such as 01/02/2024."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--separator", help="The character between cells; ' ' for aligned columns."),
    click.option("--header", type=click.IntRange(0), metavar="LINE", help="The line with the names, or 0 for none."),
    click.option("--missing", type=float, multiple=True, help="A value that means missing. Repeat it for each."),
    click.option("--sheet", help="The sheet of a workbook. By default the largest."),
    click.option("--encoding", help="The encoding of a text, such as cp1251. By default it is detected."),
)
# How the keywords in the messages of `read` are spelled here.
FLAGS = {
    "dayfirst=True": "--day-first",
    "dayfirst=False": "--month-first",
    "time=False": "--time none",
    "header=False": "--header 0",
    r"columns=\[\.\.\.\]": "--column NAME",
    r"\b(decimal|encoding|header|time)=(?=['\d])": r"--\1 ",
}


def check_out(out: Path, names: tuple[str, ...]) -> None:
    """Refuse, before the work is done, a folder where these outputs would replace an input or a user's file."""
    from ..outputs import check_outputs

    check_outputs(out, names, click.get_current_context().params.get("files", ()))


def reads_record(command: Callable[..., None], required: bool = True) -> Callable[..., None]:
    """Give a command the argument FILE... and the options of `read`. It is called with the record, or None, first."""

    @functools.wraps(command)
    def with_record(files: tuple[str, ...], time: str | None, header: int | None, **given: Any) -> None:
        from ..readers import read

        names = ("columns", "trajectory", "dayfirst", "decimal", "separator", "missing", "sheet", "encoding")
        options = {name: value for name in names if (value := given.pop(name)) not in (None, ())}
        if not files and (options or time is not None or header is not None):
            raise InputError("Options for reading a file were given, but no file.")
        options |= {"time": time != "none" and time, "header": header != 0 and header}
        try:
            record = read(*files, **options) if files else None
        except InputError as error:
            message = functools.reduce(lambda text, keyword: re.sub(keyword, FLAGS[keyword], text), FLAGS, str(error))
            raise InputError(message) from None
        command(record, **given)

    argument = click.argument("files", nargs=-1, required=required, metavar="FILE..." if required else "[FILE]...")
    return functools.reduce(lambda function, option: option(function), [*OPTIONS[::-1], argument], with_record)
