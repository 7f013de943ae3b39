"""`neural_granger`: ensembles of time-delay networks, with and without each driver."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from scipy.special import log_ndtr

from .. import arguments
from ..arguments import Adjust, Key
from ..findings import Finding
from ..fitting import least_squares, product, robust_covariance
from ..results import Graph, PairCurves
from ..series import SeriesLike, Windows, as_series, usable, windows
from ..structural import Term
from ..surrogates._network import Architecture
from ..surrogates._tdnn import Ensembles, NetworkMasks, train_ensembles
from ._activity import Activity
from ._discover import answer
from ._question import GraphQuestion, Groups, Links

# The share of a pair's chance of a false alarm that goes to what the networks learned of the cause.
LEARNED_SHARE = 0.3


def neural_granger(
    series: SeriesLike,
    *,
    lags: int | str = "auto",
    fdr: float = 0.05,
    inputs: Iterable[str] = (),
    groups: Groups = None,
    targets: Iterable[str] | None = None,
    require: Links = (),
    forbid: Links = (),
    hidden: int | Iterable[int] = 16,
    members: int = 5,
    steps: int = 1500,
    rate: float = 0.02,
    window: float | None = None,
    adjust: Adjust = "auto",
    key: Key = None,
) -> Graph:
    """Whether networks predict each node worse without the past of each other node.

    `strength` is R_sigma, the members' median error without the cause over that with it, and `z` is the rise in
    error over the spread between members. That spread is no sampling error, so the p-value comes from a test: of
    whether errors made without the cause still follow it, or follow what the networks learned of it on other rows.
    `activity` is each link's strength over time, and `switches()` says when links turn on or off.

    Args:
        series: A `Series`, or anything that makes one.
        lags: Rows of memory. By default, as far back as any link reaches, up to 64.
        fdr: The expected share of false links among those found.
        inputs: The variables that are set from outside, which nothing causes.
        groups: Maps a node's name to its columns. A column that is in no group is a node of its own.
        targets: The nodes whose causes are wanted. By default, all.
        require: Pairs `(cause, effect)` that are known to be linked.
        forbid: Pairs `(cause, effect)` that are known not to be.
        hidden: The width of each hidden layer. The inputs also reach the output directly.
        members: Networks in each ensemble. Each is kept from a different part of the record.
        steps: The most steps of training.
        rate: The first learning rate.
        window: The span over which `activity` is averaged, in the unit of `dt`. By default, a twelfth of the record.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`.
        key: A JAX key or an integer seed.

    Returns:
        The `Graph`. Its `score` is minus the logarithm of the p-value.
    """
    series = as_series(series)
    question = (
        GraphQuestion.of(series, fdr, inputs, targets, groups, require, forbid).about(usable(series)).prepared(adjust)
    )
    series, architecture = question.series, Architecture.of(hidden, "tanh")
    # The sparse equations see the past alone, as the networks do.
    present = frozenset((effect, cause, 0) for effect in series.names for cause in series.names)
    sparse, structure = answer(dataclasses.replace(question, forbidden_lags=present), lags, drawn=False, key=key)
    terms = [structure.lagged_terms(at) for at in range(len(series.names))]
    factors = [(effect, factor) for effect, own in enumerate(terms) for term in own for factor in term]
    if lags == "auto":  # networks learn best from few inputs, and an old own value is seldom worth its place
        lags = max([2, *(at.lag for effect, at in factors if question.node[at.variable] != question.node[effect])])
    memory = max(int(lags), *(factor.lag for _, factor in factors))
    table = windows(series, memory, least=10 * arguments.count("members", members, 2))
    inferred = structure.account.inferred
    exact = np.ones(len(terms), bool) if inferred is None else inferred.sensors[: len(terms)] == 0
    past, size = table.past[:, : int(lags) * len(terms)], len(question.names)
    owner, asked = np.tile(question.node, int(lags)), question.tested | question.required
    # An effect's full model is listed as the one that lacks the effect itself.
    pairs = [tuple(pair) for pair in np.argwhere(asked | np.diag(asked.any(axis=1))).tolist()]
    direct, models = _models(question, terms, pairs, table, owner)
    log_p, z, delay, sign = np.zeros((4, size, size))
    strength, activity = np.ones((size, size)), Activity(series, table.rows, size, window)
    if not models:
        blank = {"score": z, "p_value": strength, "delay": delay, "strength": strength, "sign": sign}
        return question.graph("no networks", memory=int(lags), rows=len(past), **blank)
    ensembles = train_ensembles(direct, past, table.now, models, architecture, members, steps, rate, key)
    for effect in np.flatnonzero(asked.any(axis=1)).tolist():
        variables, whole = question.members[effect], pairs.index((effect, effect))
        fit = lambda model, past=past, at=variables: _fit(ensembles, model, direct, past, table.now[:, at])
        full, full_errors = fit(whole)
        for cause in np.flatnonzero(asked[effect]).tolist():
            pair = effect, cause
            without, errors = fit(pairs.index(pair))
            strength[pair], z[pair] = _indicators(errors, full_errors)
            learned = _learned_evidence(table.now[:, variables], without, full - without, exact[variables])
            own = np.log(sparse.p_value[pair] / (1 - LEARNED_SHARE) + 1e-300)
            log_p[pair], delay[pair], sign[pair] = min(own, learned), sparse.lag[pair] / series.dt, sparse.sign[pair]
            if learned < own > np.log(1e-3):  # only the networks saw it: the lag that they miss most
                sign[pair] = 0
                hide = lambda lag, cause=cause: past * ((owner != cause) | (np.arange(len(owner)) // len(terms) != lag))
                delay[pair] = 1 + np.argmax([np.median(fit(whole, hide(lag))[1].sum(1)) for lag in range(int(lags))])
            activity.add(pair, table.now[:, variables] - without, full - without)
    p_value = np.exp(np.minimum(log_p, 0))
    linked = question.discoveries(p_value)
    dropped = int((~ensembles.sound).sum())
    return question.graph(
        f"ensembles of {members} time-delay networks",
        score=-log_p,
        p_value=p_value,
        delay=delay,
        strength=strength,
        sign=sign,
        memory=int(lags),
        rows=len(past),
        findings=[
            *[Finding("diverged", f"{dropped} networks diverged, and were left out.")] * bool(dropped),
            *activity.findings(question, linked),
        ],
        z=z,
        over_time=PairCurves(activity.times, activity.strength),
        turns=activity.turns * linked,
        turned_at=activity.turned_at,
    )


def _models(
    question: GraphQuestion, terms: list[list[Term]], pairs: list[tuple[int, ...]], table: Windows, owner: np.ndarray
) -> tuple[np.ndarray, list[NetworkMasks]]:
    """The columns that reach the outputs directly, and each pair's model.

    Small networks fit a smooth law only roughly, and worse for each input that they do not need, which would drown
    a link. So the terms of the sparse equations bypass them, and they learn what those leave.
    """
    picks, known = [], table.known
    for effect, cause in pairs:
        barred = (question.node == cause) & (cause != effect)
        own = (term for at in question.members[effect] for term in terms[at])
        picks.append({term for term in own if not any(barred[factor.variable] for factor in term)})
    union, factor = (
        sorted(set().union(*picks)),
        lambda at: at.of(table.past[:, (at.lag - 1) * len(terms) + at.variable]),
    )
    direct = np.column_stack([known, *(product(term, factor, {}) for term in union)])
    return direct, [
        NetworkMasks(
            np.array([True] * known.shape[1] + [term in picked for term in union]),
            (question.possible[effect, owner] & (owner != cause)) | (owner == effect),
            question.members[effect],
        )
        for (effect, cause), picked in zip(pairs, picks, strict=True)
    ]


def _fit(
    ensembles: Ensembles, model: int, known: np.ndarray, past: np.ndarray, now: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`[row, output]`, from the member that did not see each row, and the sound members' errors `[member, output]`."""
    predictions = ensembles.predict(model, known, past)[..., : now.shape[1]]
    errors = np.mean((predictions - now) ** 2, axis=1)[ensembles.sound[model]] + 1e-12
    return predictions[ensembles.fold, np.arange(len(now))], errors


def _indicators(without: np.ndarray, full: np.ndarray) -> tuple[float, float]:
    """R_sigma and Z. A node's variables count in units of their own full errors."""
    without, full = ((errors / np.median(full, axis=0)).mean(axis=1) for errors in (without, full))
    spread = np.sqrt((without.var(ddof=len(without) > 1) + full.var(ddof=len(full) > 1)) / 2)
    return float(np.median(without) / np.median(full)), float((np.median(without) - np.median(full)) / (spread + 1e-12))


def _learned_evidence(now: np.ndarray, without: np.ndarray, learned: np.ndarray, exact: np.ndarray) -> float:
    """The log p-value of whether errors without the cause follow what was learned of it. Arrays are `[row, output]`.

    Anything that follows a noisy sensor's true value helps to predict it, so only `exact` outputs are tested.
    """
    z = [-np.inf]
    for target, fitted, gain in zip(now.T[exact], without.T[exact], learned.T[exact], strict=True):
        errors, rest = least_squares(np.c_[np.ones(len(fitted)), fitted], np.c_[target, gain]).residuals.T
        variance = max(errors.var() * rest @ rest, robust_covariance((errors * rest)[:, None])[0, 0])
        # Folds that are learned from each other can double the variance of the statistic.
        z.append(errors @ rest / np.sqrt(2 * variance + 1e-300))
    return float(log_ndtr(-max(z)) + np.log(now.shape[1] / LEARNED_SHARE))
