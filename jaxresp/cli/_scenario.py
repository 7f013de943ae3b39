"""The options of `jaxresp analyze` that ask for a scenario."""

import functools
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import click

from ..errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from ..analysis import Analysis
    from ..results import Scenario
    from ..series import Series

OPTIONS = (
    click.option(
        "--hold",
        multiple=True,
        metavar="NAME=VALUE|FILE",
        help="Run a scenario with a variable held. A file has a column for each variable and a row for each step.",
    ),
    click.option("--force", multiple=True, metavar="NAME=VALUE|FILE", help="The same, but added as a rate."),
    click.option(
        "--start",
        type=click.Choice(["end", "stationary", "replay"]),
        default="end",
        show_default=True,
        help="Where the scenario begins. 'replay' is the counterfactual: the record itself, with its own noise.",
    ),
    click.option("--duration", type=float, help="The scenario's length. By default that of its files, or the horizon."),
)


def asks_for_scenario(command: Callable[..., None]) -> Callable[..., None]:
    return functools.reduce(lambda function, option: option(function), OPTIONS[::-1], command)


class Request(NamedTuple):
    """A scenario's settings, read and checked before the fit. Columns begin at its first row."""

    hold: "dict[str, float | np.ndarray]"
    force: "dict[str, float | np.ndarray]"
    start: str
    duration: float | None

    @classmethod
    def of(
        cls, series: "Series", hold: tuple[str, ...], force: tuple[str, ...], start: str, duration: float | None
    ) -> "Request | None":
        if not hold and not force:
            if duration is not None or start != "end":
                raise InputError("--start and --duration describe a scenario. Give it --hold or --force.")
            return None
        if start == "replay" and (force or duration is not None):
            raise InputError("--start replay covers the whole record, and takes only --hold.")
        held, forced = _settings("--hold", hold, series, start), _settings("--force", force, series, start)
        if both := [name for name in held if name in forced]:
            raise InputError(f"{both[0]!r} is both held and forced. Choose one.")
        return cls(held, forced, start, duration)

    def run(self, analysis: "Analysis", seed: int) -> "Scenario":
        import numpy as np

        from ..arguments import time_grid
        from ..interventions import intervene

        if self.start == "replay":
            return analysis.counterfactual(hold=self.hold)
        dt, lengths = analysis.series.dt, [np.size(own) for own in (self.hold | self.force).values() if np.ndim(own)]
        duration = max(max(lengths) - 1, 1) * dt if lengths else float(analysis.response.lags[-1])
        duration = duration if self.duration is None else self.duration
        rows = time_grid("--duration", duration, None, dt)[0] + 1
        # Past the end of its file, a variable is free.
        whole = lambda own: np.append(own, np.full(rows, np.nan))[:rows] if np.ndim(own) else own
        hold = {name: whole(own) for name, own in self.hold.items()}
        force = {name: np.where(np.isnan(whole(own)), 0, whole(own)) for name, own in self.force.items()}
        history = analysis.series if self.start == "end" else None
        return intervene(analysis.model, duration, hold=hold, force=force, history=history, key=seed)


def is_file(text: str) -> bool:
    return "=" not in text or os.path.isfile(text)


def _settings(option: str, texts: tuple[str, ...], series: "Series", start: str) -> "dict[str, float | np.ndarray]":
    from ..arguments import positions

    found = []
    for text in texts:
        if is_file(text):
            found += _columns(text, series, start)
        else:
            name, _, value = text.rpartition("=")
            if not math.isfinite(number := click.FLOAT(value)):  # type: ignore
                raise InputError(f"{option} needs a finite number, not {text!r}.")
            found.append((name.strip(), number))
    positions(option, [name for name, _ in found], series.names)
    return dict(found)


def _columns(path: str, series: "Series", start: str) -> "list[tuple[str, np.ndarray]]":
    """Where the file and the record both have dates, those place its rows."""
    import numpy as np

    from ..readers import read

    plan = read(path, missing=())
    places, dated = (
        plan.tick - plan.tick[0],
        all(own.time is not None and own.time.dtype.kind == "M" for own in (plan, series)),
    )
    if np.ptp(plan.trajectory) and not (start == "replay" and len(plan) == len(series)):
        raise InputError(f"{path} holds several runs, but a scenario is one.")
    if start == "replay":
        places = np.arange(len(plan))
        if dated and not np.ptp(series.trajectory):
            places = np.searchsorted(series.time, plan.time).clip(max=len(series) - 1)  # type: ignore
            if (strange := series.time[places] != plan.time).any():  # type: ignore
                raise InputError(f"Row {strange.argmax() + 1} of {path} has a date that the record lacks.")
        elif len(plan) != len(series):
            raise InputError(f"{path} has {len(plan):,} rows. A replay needs dates, or the record's {len(series):,}.")
    elif dated and start == "end":
        last = series.trajectory == series.trajectory[-1]
        step = np.ptp(series.time[last]) / max(np.ptp(series.tick[last]), 1)  # type: ignore
        places = np.rint((plan.time - series.time[-1]) / step).astype(int) - 1  # type: ignore
        if places[0] < 0 or (np.diff(places) < 1).any():
            raise InputError(
                f"The dates in {path} must follow the record's, in its steps. For the past, use --start replay."
            )
    columns = np.full((len(series) if start == "replay" else places[-1] + 1, len(plan.names)), np.nan)
    columns[places] = plan.values
    return list(zip(plan.names, columns.T, strict=True))
