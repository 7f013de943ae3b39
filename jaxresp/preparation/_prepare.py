"""`prepare`: a record made ready for tests and fits."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from .. import arguments
from ..arguments import Adjust
from ..errors import InputError
from ..findings import Finding
from ..series import Series, SeriesLike, as_series, interpolated, screen, taken_out, window_rows
from ._autoregression import UnivariateAR
from ._cells import cleaned, without_counters
from ._cycles import calendar_cycles, given_cycles, spectral_cycles
from ._diagnostics import diagnostics
from ._exogeneity import forced_directly
from ._field import Field
from ._options import NOTHING, Steps, steps_of
from ._run import in_one_run, slow_changes
from ._run_effects import without_run_effects
from ._terms import Term, about, given_terms, independent, remove
from ._trials import evoked_signal, trial_strengths
from ._unit_roots import correlation_times, has_unit_root

# A few long runs are searched one by one. More, or shorter ones, are trials.
MOST_RUNS = 12
SHORTEST_RUN = 100


def prepare(series: SeriesLike, *, inputs: Iterable[str] = (), adjust: Adjust = "auto") -> Series:
    """Allow for what would fake a link: trends, shifts, cycles, evoked signals and random walks.

    Each deterministic term is chosen by a likelihood-ratio test in an autoregression of each variable, and unit roots
    by an augmented Dickey-Fuller test. Runs may have random effects of their own, as in a linear mixed model.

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
    series = series if steps == NOTHING else without_counters(series, inputs)
    outside = np.isin(series.names, inputs)
    given = series if steps == NOTHING else cleaned(series, outside)
    ar, slow = _anomalies(UnivariateAR.of(interpolated(given), outside), steps)
    series, times = ar.series, correlation_times(ar)
    roots = has_unit_root(ar, slow, times) if steps.unit_roots is None else np.isin(series.names, steps.unit_roots)
    findings = [_random_walks(series, roots)] if roots.any() else []
    return series.replace(
        values=np.where(np.isnan(given.values), np.nan, series.values),
        baseline=taken_out(interpolated(given).values, series.values),
        regressors=independent(series.regressors, ar.rows),
        unit_roots=tuple(name for name, root in zip(series.names, roots, strict=True) if root),
        prepared=True,
        findings=(
            *series.findings,
            *findings,
            *diagnostics(ar, roots, times, gaps=np.isnan(given.values).mean(axis=0) > 0.05),
        ),
    )


def _record_of(data: SeriesLike) -> Series:
    series = as_series(data)
    return series if series.field is None else Field(series).series


def _anomalies(ar: UnivariateAR, steps: Steps) -> tuple[UnivariateAR, np.ndarray | int]:
    """The autoregression of the anomalies, and how many slow terms were taken out of each variable."""
    runs, slow = np.split(np.arange(len(ar.series)), 1 + np.flatnonzero(np.diff(ar.series.trajectory))), 0
    if _are_long(runs) and steps.cycles is None:  # an input that is not named may follow another plan in each run
        driving = [spectral_cycles(run, [])[0].inputs for _, run in _each_run(ar.series, ar.inputs, runs)]
        ar = dataclasses.replace(ar, inputs=np.any([ar.inputs, *driving], axis=0))
    several, given, signal = len(runs) > 1 and steps.levels is not False, ar.series, None
    if steps.evoked or (steps.evoked is None and len(runs) > 1):
        # Levels would hide the evoked signal, so they are set aside while it is looked for.
        levels = given.values - without_run_effects(ar, bool(steps.levels), ("levels",))[0].values if several else 0
        raw = given.replace(values=given.values - levels)
        ar = UnivariateAR.of(raw, ar.inputs)
        ar = _without(ar, evoked_signal(ar, bool(steps.evoked)))
        signal = None if ar.series is raw else raw.values - ar.series.values
        ar = UnivariateAR.of(ar.series.replace(values=ar.series.values + levels), ar.inputs)
    if several:
        kinds = ("levels", *["drifts"] * (steps.trend is None), *["phases"] * (steps.cycles is None))
        series, slow = without_run_effects(ar, bool(steps.levels), kinds)
        ar = UnivariateAR.of(series, ar.inputs)
    if signal is not None:
        ar = UnivariateAR.of(trial_strengths(signal, ar), ar.inputs)
    terms = in_one_run(ar, steps) if len(runs) == 1 else _in_several_runs(ar, steps, runs)
    return _without(ar, terms), slow + sum(term.slow * np.where(term.affected, 1, 0.4) for term in terms)


def _without(ar: UnivariateAR, terms: list[Term]) -> UnivariateAR:
    if not terms:
        return ar
    series = remove(ar.series, terms)
    added = series.regressors.shape[1] - ar.series.regressors.shape[1]
    if 0 < added < len(ar.rows) / 2 - 50 and all(
        term.groups is None and term.jumps == (term.gap is not None) for term in terms
    ):
        after, affected = given_terms(ar, *terms), np.any([term.affected for term in terms], axis=0)
        kept = forced_directly(ar, after, affected) & ~np.isnan(series.values)
        series = series.replace(values=np.where(kept, ar.series.values, series.values))
    if len(window_rows(series, 1)) < series.regressors.shape[1] + 4:
        raise InputError(f"adjust asks for {series.regressors.shape[1]} terms, too many for {len(series)} rows.")
    return UnivariateAR.of(series, ar.inputs)


def _in_several_runs(ar: UnivariateAR, steps: Steps, runs: list[np.ndarray]) -> list[Term]:
    series, terms = ar.series, calendar_cycles(ar)[1] if steps.cycles is None else []
    if steps.shifts:
        raise InputError("adjust can place shifts only in a record of one run.")
    if not _are_long(runs):
        ar, cycles = given_cycles(ar, steps.cycles or ())
        return terms + cycles + (slow_changes(ar, steps.trend, ()) if steps.trend else [])
    for number, run in _each_run(remove(series, terms), ar.inputs, runs):
        terms += [_within(term, runs[number], number) for term in in_one_run(run, steps, calendar=False)]
    return terms


def _are_long(runs: list[np.ndarray]) -> bool:
    return 1 < len(runs) <= MOST_RUNS and sum(map(len, runs)) >= SHORTEST_RUN * len(runs)


def _each_run(series: Series, inputs: np.ndarray, runs: list[np.ndarray]) -> Iterator[tuple[int, UnivariateAR]]:
    for number, rows in enumerate(runs):
        run = series.take(rows).replace(regressors=np.empty((len(rows), 0)))
        if len(window_rows(run, 1)) >= 20:
            yield number, UnivariateAR.of(run, inputs)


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
