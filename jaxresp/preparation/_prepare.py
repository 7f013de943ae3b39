"""`prepare`: a record made ready for tests and fits."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import arguments
from ..errors import InputError
from ..findings import Finding
from ..series import Series, as_series, interpolated, screen, taken_out, window_rows
from ._cautions import cautions
from ._cells import cleaned
from ._cycles import calendar_cycles, given_cycles, spectral_cycles
from ._field import Field
from ._options import NOTHING, Steps, steps_of
from ._ownership import forced_directly
from ._probe import Probe
from ._run import in_one_run, slow_changes
from ._run_effects import without_run_effects
from ._terms import Term, about, independent, knowing, remove
from ._trials import evoked_signal, trial_strengths
from ._unit_roots import correlation_times, wandering

# A few long runs are searched one by one. More, or shorter ones, are trials.
MOST_RUNS = 12
SHORTEST_RUN = 100


def prepare(series: Any, *, inputs: Iterable[str] = (), adjust: Any = "auto") -> Series:
    """Allow for what would fake a link: trends, shifts, cycles, evoked signals and random walks.

    `analyze` and `discover` call this. Call it yourself to give another verb the same record.

    Args:
        series: A `Series`, or anything that makes one. A prepared one is returned as it is.
        inputs: The variables that are set from outside. What they do is never taken out.
        adjust: "auto", "none", or some steps to override, as `{"trend": 2, "cycles": [12], "shifts": False}` or
            `"trend=2; cycles=12; shifts=no"`. Each step takes "auto", False, or: a degree for `trend`, times for
            `shifts`, periods for `cycles`, names for `unit_roots`, and True for `evoked` and `levels`.

    Returns:
        The anomalies about each variable's mean. Their `regressors` hold what was taken out, so that tests count
        it, and their `findings` name each step and what could not be repaired.
    """
    series, steps = _record_of(series), steps_of(adjust)
    inputs = [series.names[at] for at in arguments.positions("inputs", inputs, series.names)]
    arguments.positions("adjust's unit_roots", steps.unit_roots or (), series.names)
    if series.prepared:
        if steps not in (Steps(), NOTHING):
            raise InputError("This record is already prepared, so adjust cannot apply. Pass the original record.")
        return series
    series = screen(series)
    outside = np.isin(series.names, inputs)
    given = series if steps == NOTHING else cleaned(series, outside)
    probe, slow = _anomalies(Probe.of(interpolated(given), outside), steps)
    series, times = probe.series, correlation_times(probe)
    roots = wandering(probe, slow, times) if steps.unit_roots is None else np.isin(series.names, steps.unit_roots)
    findings = [_random_walks(series, roots)] if roots.any() else []
    return series.replace(
        values=np.where(np.isnan(given.values), np.nan, series.values),
        baseline=taken_out(interpolated(given).values, series.values),
        regressors=independent(series.regressors, probe.rows),
        unit_roots=tuple(name for name, root in zip(series.names, roots, strict=True) if root),
        prepared=True,
        findings=(
            *series.findings,
            *findings,
            *cautions(probe, roots, times, gaps=np.isnan(given.values).mean(axis=0) > 0.05),
        ),
    )


def _record_of(data: Any) -> Series:
    series = as_series(data)
    return series if series.field is None else Field(series).series


def _anomalies(probe: Probe, steps: Steps) -> tuple[Probe, Any]:
    """The probe of the anomalies, and how many slow terms were taken out of each variable."""
    runs, slow = np.split(np.arange(len(probe.series)), 1 + np.flatnonzero(np.diff(probe.series.trajectory))), 0
    if _are_long(runs) and steps.cycles is None:  # an input that is not named may follow another plan in each run
        driving = [spectral_cycles(run, [])[0].inputs for _, run in _each_run(probe.series, probe.inputs, runs)]
        probe = dataclasses.replace(probe, inputs=np.any([probe.inputs, *driving], axis=0))
    several, given, signal = len(runs) > 1 and steps.levels is not False, probe.series, None
    if steps.evoked or (steps.evoked is None and len(runs) > 1):
        # Levels would hide the evoked signal, so they are set aside while it is looked for.
        levels = given.values - without_run_effects(probe, bool(steps.levels), ("levels",))[0].values if several else 0
        raw = given.replace(values=given.values - levels)
        probe = Probe.of(raw, probe.inputs)
        probe = _without(probe, evoked_signal(probe, bool(steps.evoked)))
        signal = None if probe.series is raw else raw.values - probe.series.values
        probe = Probe.of(probe.series.replace(values=probe.series.values + levels), probe.inputs)
    if several:
        kinds = ("levels", *["drifts"] * (steps.trend is None), *["phases"] * (steps.cycles is None))
        series, slow = without_run_effects(probe, bool(steps.levels), kinds)
        probe = Probe.of(series, probe.inputs)
    if signal is not None:
        probe = Probe.of(trial_strengths(signal, probe), probe.inputs)
    terms = in_one_run(probe, steps) if len(runs) == 1 else _in_several_runs(probe, steps, runs)
    return _without(probe, terms), slow + sum(term.slow * np.where(term.carriers, 1, 0.4) for term in terms)


def _without(probe: Probe, terms: list[Term]) -> Probe:
    if not terms:
        return probe
    series = remove(probe.series, terms)
    added = series.regressors.shape[1] - probe.series.regressors.shape[1]
    if 0 < added < len(probe.rows) / 2 - 50 and all(
        term.groups is None and term.jumps == (term.gap is not None) for term in terms
    ):
        after, carriers = knowing(probe, *terms), np.any([term.carriers for term in terms], axis=0)
        kept = forced_directly(probe, after, carriers) & ~np.isnan(series.values)
        series = series.replace(values=np.where(kept, probe.series.values, series.values))
    if len(window_rows(series, 1)) < series.regressors.shape[1] + 4:
        raise InputError(f"adjust asks for {series.regressors.shape[1]} terms, too many for {len(series)} rows.")
    return Probe.of(series, probe.inputs)


def _in_several_runs(probe: Probe, steps: Steps, runs: list[np.ndarray]) -> list[Term]:
    series, terms = probe.series, calendar_cycles(probe)[1] if steps.cycles is None else []
    if steps.shifts:
        raise InputError("adjust can place shifts only in a record of one run.")
    if not _are_long(runs):
        probe, cycles = given_cycles(probe, steps.cycles or ())
        return terms + cycles + (slow_changes(probe, steps.trend, ()) if steps.trend else [])
    for number, run in _each_run(remove(series, terms), probe.inputs, runs):
        terms += [_within(term, runs[number], number) for term in in_one_run(run, steps, calendar=False)]
    return terms


def _are_long(runs: list[np.ndarray]) -> bool:
    return 1 < len(runs) <= MOST_RUNS and sum(map(len, runs)) >= SHORTEST_RUN * len(runs)


def _each_run(series: Series, inputs: np.ndarray, runs: list[np.ndarray]) -> Iterator[tuple[int, Probe]]:
    for number, rows in enumerate(runs):
        run = series.take(rows).replace(regressors=np.empty((len(rows), 0)))
        if len(window_rows(run, 1)) >= 20:
            yield number, Probe.of(run, inputs)


def _within(term: Term, run: np.ndarray, number: int) -> Term:
    """A term of one run, as a term of the record."""

    def basis(rows: np.ndarray) -> np.ndarray:
        assert term.basis is not None
        inside = (rows >= run[0]) & (rows <= run[-1])
        own = term.basis(rows[inside] - run[0])
        columns = np.zeros((len(rows), 1 + own.shape[1]))
        columns[inside] = np.column_stack([np.ones(len(own)), own])
        return columns

    gap = None if term.gap is None else int(run[term.gap])
    return term._replace(
        subject=f"{term.subject} of run {number + 1}", basis=term.basis and basis, groups=None, gap=gap
    )


def _random_walks(series: Series, roots: np.ndarray) -> Finding:
    text = (
        "A unit root was allowed for in {}: the values wander like a random walk, or return too slowly to tell. "
        "Responses may not die away."
    )
    return about("unit_root", text, series.names, roots)
