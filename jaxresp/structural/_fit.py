"""`fit_structure`: from a prepared record to its one posterior, and from that to its links and its model."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from ..parallel import progress
from ..series import Scaling, Series
from ._accounts import Account, as_a_flow, as_a_map, may_be_a_flow
from ._candidates import Candidates
from ._context import Context
from ._design import Design
from ._flow import corrected
from ._inference import empirical_null
from ._knowledge import CAUSES, Knowledge
from ._latent import with_inferred_state
from ._links import Evidence, Links, evidence, links_of
from ._model import StructuralModel
from ._noise import Noise
from ._posterior import Posterior
from ._search import Equation, Scores, first_equations, refitted, screen, search
from ._slopes import Slopes
from ._subjects import with_run_levels, with_subjects
from ._system import kept_terms, system_of
from ._terms import Term, linear
from ._timeline import Timeline, reach_of, thinned

ALL_ROWS = 500.0  # what losing every row to a longer memory is taken to cost, in deviance
# A regression on an inferred state is only a rough test, so its z statistics count up to this.
ROUGH = 2.0


class Structure(NamedTuple):
    """The fit of a record."""

    series: Series
    account: Account
    links: Links
    model: StructuralModel
    slopes: Slopes
    rows: int

    def relative_error(self) -> float:
        """Akaike's final prediction error, as a share of that from each variable's own past, averaged in logarithms."""
        account, logs = self.account, []
        design = dataclasses.replace(
            account.design, windows=account.design.windows[:1], targets=account.design.windows[0][0]
        )
        final = lambda eq: np.log(
            (eq.errors @ eq.errors + 1e-300) * (eq.noise.rows + len(eq.terms)) / max(eq.noise.rows - len(eq.terms), 1)
        )
        for equation in account.equations[: len(account.loadings)]:
            own = [linear(equation.effect, lag) for lag in range(1, account.memory + 1)]
            noise = Noise.even(equation.noise.precision > 0)
            logs.append(
                final(equation.refit(account.design, noise=noise))
                - final(Equation.fit(design, equation.effect, own, noise))
            )
        return float(np.exp(np.mean(logs)))

    def lagged_terms(self, effect: int) -> list[Term]:
        """The most probable terms of one variable's equation, among functions of the record's own past."""
        recorded = lambda term: all(at.lag and not at.function and at.variable < len(self.series.names) for at in term)
        return list(filter(recorded, self.account.equations[effect].terms))


def fit_structure(
    series: Series,
    knowledge: Knowledge,
    lags: int | None,
    fdr: float,
    *,
    by: str = "none",
    drawn: bool = True,
    key: object = None,
) -> Structure:
    """Fit the structural model. `lags` is its memory in rows, or None to learn it. `by` names its context."""
    memory = max([lags or 1, *(lag for *_, lag in knowledge.required_lags)])
    reach, scaling = max(reach_of(series, lags), memory), Scaling.of(series.values)
    record = series.replace(regressors=Scaling.of(series.regressors).apply(series.regressors))
    context, record = Context.of(record, by)
    # Most products are small, and threads that wait for each other make a busy machine several times slower.
    with progress(3, "stages", "fit") as advance, threadpool_limits(1, "blas"):
        timeline = Timeline.of(part := thinned(record), scaling, reach, context)
        account, scores = _best_account(timeline, knowledge, reach, memory, lags is None)
        advance(1)
        if part is not record and not (
            account.inferred or account.scatter or account.loadings.size or timeline.has_gaps(memory)
        ):
            account = _on_all_rows(account, Timeline.of(record, scaling, reach, context).design(reach))
        posterior, found = _weighed(account, scores, fdr)
        advance(1)
        smooth = posterior if account.is_exact else posterior.with_smooth_curves()
        model, slopes = system_of(series, account, smooth, kept_terms(account, smooth, found.probable), drawn, key)
    rows = max(equation.noise.rows for equation in account.equations)
    return Structure(series, account, links_of(account, posterior, found, slopes), model, slopes, rows)


def _best_account(
    timeline: Timeline, knowledge: Knowledge, reach: int, memory: int, learned: bool
) -> tuple[Account, Scores]:
    """The most probable account, and the score tests of all that it lacks."""
    gaps = timeline.has_gaps(max(memory, 2))
    design = timeline.bridged(reach) if gaps else timeline.design(reach)
    if not knowledge.driven.all():
        first = search(design, knowledge, first_equations(design, knowledge, memory), memory, rounds=3)[1]
        design = with_run_levels(design, [equation for equation in first if knowledge.driven[equation.effect]])
    lost = np.mean(design.usable[design.usable >= 1] == 1)
    rivals = list(_rivals(design, dataclasses.replace(knowledge, memory_cost=learned * ALL_ROWS * lost), memory, gaps))
    tested = lambda account: screen(account.design, account.knowledge, account.equations, account.memory)
    rows, weights = (
        design.usable.min(axis=0) >= rivals[0].memory,
        np.min([eq.noise.damping for eq in rivals[0].equations], axis=0),
    )
    deviances, options = [rival.deviance(rows, weights) if len(rivals) > 1 else 0 for rival in rivals], []
    for deviance, given in sorted(zip(deviances, rivals, strict=True), key=lambda option: option[0]):
        # A map can mimic an inferred state, so inferring it saves little more than the terms that this takes.
        if not options or given.is_flow or deviance - 2 * given.penalty() < options[0][0]:
            account, saving = with_inferred_state(given, timeline, scores := tested(given), gaps, memory)
            options.append((deviance - saving, given, account, scores))
    _, given, account, scores = min(options, key=lambda option: option[0])
    if account.inferred:
        return account, (scores := tested(account))._replace(z=scores.z.clip(-ROUGH, ROUGH))
    account = account if account.is_flow else with_subjects(account, memory)
    return account, scores if account is given else tested(account)


def _rivals(design: Design, knowledge: Knowledge, memory: int, gaps: bool) -> Iterator[Account]:
    yield (first := as_a_map(design, knowledge, memory))
    if first.is_exact and first.memory > memory:  # a variable's own deep past then predicts as well as its causes do
        yield as_a_map(dataclasses.replace(design, windows=(design.windows[0][: memory + 1],)), knowledge, memory)
    if memory == 1 and not gaps and may_be_a_flow(first):
        yield as_a_flow(design, knowledge, first)


def _on_all_rows(account: Account, whole: Design) -> Account:
    design, equations = whole, account.equations
    for _ in range(2):
        design = corrected(whole, equations) if account.is_flow else whole
        equations = refitted(design, equations, account.memory)
    return account._replace(design=design, equations=equations)


def _weighed(account: Account, scores: Scores, fdr: float) -> tuple[Posterior, Evidence]:
    candidates = Candidates.of(account, scores)
    posterior = Posterior.of(candidates, scores, account.knowledge, account.memory)
    found = evidence(account, posterior, scores, fdr)
    if account.inferred or not (account.loadings.size or account.same.pervasive):
        return posterior, found
    # Something hidden leaves a trace on every pair. Only sparsity tells the links from that background.
    z = ndtri(found.p_value[~np.eye(len(found.odds), dtype=bool)].clip(1e-300) / 2)
    variance = empirical_null(z, 1 - 2 * CAUSES / max(len(found.odds) - 1, 1))
    scores = scores._replace(z=scores.z / variance**0.5)
    posterior = Posterior.of(candidates.discounted(variance), scores, account.knowledge, account.memory)
    return posterior, evidence(account, posterior, scores, fdr)
