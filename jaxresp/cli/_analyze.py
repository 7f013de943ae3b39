"""`jaxresp analyze`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from ._files import EQUATION_FILES, REPORT_FILES, check_out, reads_record
from ._scenario import Request, asks_for_scenario, is_file


def _lags(text: str) -> int | str:
    return text if text == "auto" else click.INT(text)  # type: ignore


def _link(text: str, names: tuple[str, ...]) -> tuple[str, str] | tuple[str, str, float]:
    """A name may itself hold an @, so that marks a lag only where the whole is no name."""
    cause, arrow, effect = (part.strip() for part in text.partition("->"))
    if not arrow:
        raise click.BadParameter(f"A link is written 'cause->effect' or 'cause->effect@lag', not {text!r}.")
    name, at, lag = effect.rpartition("@")
    return (cause, name.strip(), click.FLOAT(lag)) if at and effect not in names else (cause, effect)  # type: ignore


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="jaxresp-report",
    show_default=True,
    help="The folder for the report and its tables.",
)
@click.option("--input", "inputs", multiple=True, help="A variable that is set from outside. Repeat it for each.")
@click.option(
    "--require", multiple=True, metavar="LINK", help="A link that exists, as 'x->y' or, at one lag, 'x->y@2'."
)
@click.option("--forbid", multiple=True, metavar="LINK", help="A link that does not. Repeat either for each.")
@click.option(
    "--by",
    default="auto",
    metavar="COLUMN",
    help="What the links may vary with: a column of labels, 'month' or 'none'. By default, any season.",
)
@click.option("--horizon", type=float, help="The last lag of the responses. By default, until they die away.")
@click.option(
    "--lags",
    type=_lags,
    default="auto",
    metavar="INTEGER",
    help="Rows of memory. By default they are learned from the record.",
)
@click.option("--fdr", type=float, default=0.05, show_default=True, help="The expected share of false links.")
@click.option("--adjust", multiple=True, help="Override a step, as in trend=2, cycles=12 or shifts=no; or 'none'.")
@click.option("--modes", type=int, help="How many modes a gridded field is reduced to.")
@click.option("--equations", is_flag=True, help="Also search for short equations, and show them in the report.")
@click.option("--seed", type=int, default=0, show_default=True, help="The seed of the random numbers.")
@asks_for_scenario
@reads_record
def analyze(
    series: Any,
    out: Path,
    inputs: tuple[str, ...],
    require: tuple[str, ...],
    forbid: tuple[str, ...],
    by: str,
    horizon: float | None,
    lags: int | str,
    fdr: float,
    adjust: tuple[str, ...],
    modes: int | None,
    equations: bool,
    seed: int,
    **what_if: Any,
) -> None:
    """Find what drives what in a table of time series, and write a report."""
    from .. import analysis

    request = Request.of(series, **what_if)
    check_out(out, REPORT_FILES + EQUATION_FILES * equations + ("scenario.csv",) * bool(request))
    result = analysis.analyze(
        series,
        horizon=horizon,
        lags=lags,
        inputs=inputs,
        require=[_link(text, series.names) for text in require],
        forbid=[_link(text, series.names) for text in forbid],
        by=by,
        fdr=fdr,
        adjust="; ".join(adjust) or "auto",
        modes=modes,
        key=seed,
    )
    if equations:
        from ..analysis import derive

        found = derive(result.series, result.graph, inputs=inputs, key=seed)
        result = dataclasses.replace(
            result, equations=found, findings=tuple(dict.fromkeys(result.findings + found.findings))
        )
    scenario = request and request.run(result, seed)
    result.save(out, scenario=scenario, command=_command_line(click.get_current_context()))
    *names, last = [
        *REPORT_FILES,
        *["response-by-label.csv"] * bool(result.responses),
        *["scenario.csv"] * bool(request),
    ]
    saved = f"Saved {', '.join(names)} and {last} in {out}"
    click.echo("\n\n".join(map(str, [result, *[scenario] * bool(request), saved])))


def _command_line(context: click.Context) -> str:
    """The command as it was given, less the folders: the report is sent to other people."""
    files = [Path(file).name for file in context.params["files"]]
    words = (
        files if len(set(files)) == len(files) else [str(Path(*Path(f).parts[-2:])) for f in context.params["files"]]
    )
    for option in context.command.params:
        name = str(option.name)
        if name in ("files", "out") or context.get_parameter_source(name) is click.core.ParameterSource.DEFAULT:
            continue
        value = context.params[name]
        if name in ("hold", "force"):
            value = [Path(item).name if is_file(item) else item for item in value]
        if isinstance(value, bool):
            words.append(option.opts[0] if value else option.secondary_opts[0])
        else:
            words += [f"{option.opts[0]}={item}" for item in (value if option.multiple else [value])]
    return shlex.join(["jaxresp", "analyze", *words])
