"""`jaxresp equations`."""

from pathlib import Path
from typing import Any

import click

from ._files import EQUATION_FILES, check_out, reads_record


@click.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for the equations and fronts.")
@click.option("--input", "inputs", multiple=True, help="A variable that is set from outside. Repeat it for each.")
@click.option("--kind", type=click.Choice(["auto", "map", "sde", "flow"]), default="auto", help="What made the record.")
@click.option("--lags", type=int, help="Rows of memory. By default they are read from the record.")
@click.option("--fdr", type=float, default=0.05, show_default=True, help="The expected share of false links.")
@click.option("--adjust", multiple=True, help="Override a step, as in trend=2, cycles=12 or shifts=no; or 'none'.")
@click.option("--dt", type=float, help="The time between rows, for a file without times.")
@click.option("--seconds", type=float, help="The longest time to search.")
@click.option("--generations", type=int, help="The most generations for each variable.")
@click.option("--operators", help="Those to use, as in '/,exp,sin'. By default /, pow, exp, log, sin, cos and tanh.")
@click.option("--max-size", type=int, help="The most nodes in one equation.")
@click.option("--seed", type=int, default=0, show_default=True, help="The seed of the random numbers.")
@reads_record
def equations(
    series: Any,
    out: Path | None,
    lags: int | None,
    adjust: tuple[str, ...],
    dt: float | None,
    operators: str | None,
    seed: int,
    **settings: Any,
) -> None:
    """Find a short equation for each variable in a table of time series."""
    from ..analysis import _equations
    from ..series import Series

    if out is not None:
        check_out(out, (*EQUATION_FILES, "links.csv"))
    found = _equations.equations(
        Series(series, dt=dt),
        lags="auto" if lags is None else lags,
        adjust="; ".join(adjust) or "auto",
        operators=None if operators is None else operators.replace(",", " ").split(),
        draws=0,
        key=seed,
        **settings,
    )
    click.echo(found)
    if out is not None:
        found.save(out)
        click.echo(f"\nSaved equations.txt, equations.tex, fronts.csv, fronts.png and links.csv in {out}")
