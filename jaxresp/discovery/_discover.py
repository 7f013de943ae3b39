"""`discover`: the graph of a record's structural model."""

import graphlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from .. import arguments
from ..errors import InputError
from ..findings import Finding
from ..preparation import prepare
from ..results import Graph
from ..series import By, usable, with_labels
from ..structural import Knowledge, Structure, fit_structure
from ._question import GraphQuestion, Groups, Links


def discover(
    series: Any,
    *,
    lags: int | str = "auto",
    fdr: float = 0.05,
    inputs: Iterable[str] = (),
    groups: Groups = None,
    targets: Iterable[str] | None = None,
    require: Links = (),
    forbid: Links = (),
    by: By = "auto",
    adjust: Any = "auto",
    key: Any = None,
) -> Graph:
    """Which variable drives which directly: linearly or not, after a delay or within one step.

    It fits a sparse nonlinear structural vector autoregression, under a spike-and-slab prior that is learned from
    the record. A link is not reported if a sensor's noise, a hidden factor or a path through other variables
    explains the record as well.

    Args:
        series: A `Series`, or anything that makes one.
        lags: Rows of memory. By default, as far back as any equation reaches, up to 64.
        fdr: The expected share of false links among those found.
        inputs: The variables that are set from outside, which nothing causes.
        groups: Maps a node's name to its columns. A column that is in no group is a node of its own.
        targets: The nodes whose causes are wanted. By default, all.
        require: Links `(cause, effect)` or `(cause, effect, lag)` known to exist, with the lag in units of `dt`.
        forbid: Links that are known not to.
        by: What links may vary with, as in `analyze`. By default the season, if the record has dates.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`.
        key: Accepted as by every verb. The graph does not depend on it.

    Returns:
        The `Graph`, with each link's probability, p-value, delay and size.
    """
    series, by = with_labels(series, by)
    if series.field is not None:  # its nodes are the modes that preparation finds
        series, adjust = prepare(series, adjust=adjust), "auto"
    question = GraphQuestion.of(series, fdr, inputs, targets, groups, require, forbid, by_lag=True).about(
        usable(series)
    )
    return answer(question.prepared(adjust), lags, by=by, drawn=False, key=key)[0]


def answer(
    question: GraphQuestion, lags: int | str, *, by: str = "none", drawn: bool, key: Any
) -> tuple[Graph, Structure]:
    """The one fit of a prepared record, and its graph."""
    memory = None if isinstance(lags, str) and lags == "auto" else arguments.count("lags", lags)
    fit = fit_structure(question.series, _knowledge(question), memory, question.fdr, by=by, drawn=drawn, key=key)
    return _graph(question, fit), fit


def _knowledge(question: GraphQuestion) -> Knowledge:
    names, block = question.series.names, np.ix_(question.node, question.node)
    required, forbidden = (
        frozenset(
            (names.index(effect), names.index(cause), lag)
            for effect, cause, lag in links
            if {effect, cause} <= {*names}
        )
        for links in (question.required_lags, question.forbidden_lags)
    )
    driven, possible = np.array([name not in question.inputs for name in names]), question.possible[block]
    if not driven.any():
        raise InputError("Every variable is an input, so nothing is left to respond. Name fewer in inputs=.")
    instant = possible & ~driven
    for effect, cause, lag in required:
        instant[effect, cause] |= lag == 0
    try:
        graphlib.TopologicalSorter(
            {name: np.array(names)[row] for name, row in zip(names, instant, strict=True)}
        ).prepare()
    except graphlib.CycleError as error:
        raise InputError(
            f"The links required at lag 0 form a cycle: {arguments.listed(map(str, error.args[1]))}."
        ) from None
    return Knowledge(question.node, driven, possible, question.required[block], instant, required, forbidden)


def _graph(question: GraphQuestion, fit: Structure) -> Graph:
    links, asked, model = fit.links, question.tested | question.required, fit.model
    odds, p_value, probable = links.evidence
    linked = question.discoveries(p_value) & (probable | question.required)
    undirected = links.undirected & links.undirected.T & (linked | linked.T)
    linked |= undirected & question.tested
    confounded = links.confounded & ~linked & ~linked.T
    units = np.divide(*model.scaling.scale[links.variables]) / (model.dt if model.kind == "flow" else 1)
    return question.graph(
        f"a structural {model.kind}",
        score=np.logaddexp(0, odds),
        p_value=p_value,
        linked=linked,
        undirected=undirected,
        delay=links.delay,
        strength=links.strength,
        sign=links.sign,
        memory=max(fit.account.memory, model.lags),
        rows=fit.rows,
        findings=_findings(question, fit, confounded, undirected),
        probability=np.where(question.required, 1, expit(odds) * asked),
        confounded=confounded,
        size=links.size * units * asked,
    )


def _findings(
    question: GraphQuestion, fit: Structure, confounded: np.ndarray, undirected: np.ndarray
) -> Iterator[Finding]:
    account, names = fit.account, np.array(question.names)
    pairs = lambda marked: arguments.listed(
        [f"{names[one]} and {names[other]}" for one, other in np.argwhere(np.triu(marked))], 5
    )
    if account.inferred and (noisy := account.inferred.sensors[: len(question.node)] > 0).any():
        columns = np.array(question.series.names)[noisy].tolist()
        shares = (
            f"{name!r} ({share:.0%} of its variance)"
            for name, share in zip(columns, account.inferred.sensors[: len(noisy)][noisy], strict=True)
        )
        text = (
            f"Measurement noise was found on {', '.join(shares)}. Links and responses are those of the system under it."
        )
        yield Finding("sensor_noise", text, columns)
    if not account.inferred and (account.loadings.size or account.same.pervasive):
        text = "Something that was not recorded moves most variables together. A link must stand out from its traces."
        yield Finding("common_factor", text)
    elif confounded.any():
        text = (
            f"Something that was not recorded moves {pairs(confounded)} together. That explains them as well as a link."
        )
        yield Finding("confounded", text, names[confounded.any(axis=0)])
    scale, columns = fit.model.scaling.scale, question.series.names
    for (effect, ((cause, _, _, varies), *others)), variance in account.scatter.items():
        if not (others or varies) and cause < len(columns) and not account.knowledge.free[effect, cause]:
            text = (
                f"The link from {columns[cause]!r} to {columns[effect]!r} differs between subjects, with a standard "
                f"deviation of {variance**0.5 * scale[effect] / scale[cause]:.2g}. Sizes and bands are those of the "
                "population's mean."
            )
            yield Finding("subjects", text, (columns[cause], columns[effect]))
    if context := fit.model.context:
        varying = {(at.variable, effect) for effect, term in account.knowledge.varying for at in term}
        varying = sorted((columns[cause], columns[at]) for cause, at in varying if max(cause, at) < len(columns))
        links = [f"the persistence of {one}" if one == other else f"{one} -> {other}" for one, other in varying]
        text = (
            f"The dynamics vary with the {'season' if context.cycle else 'label'}: {', '.join(links[:5])}"
            f"{' and more' * (len(links) > 5)}. Sizes and the response are means over the record. An analysis also has "
            f"a response for each {'month' if context.cycle else 'label'}."
        )
        yield Finding("varying", text, list(dict.fromkeys(name for pair in varying for name in pair)))
    if undirected.any():
        text = (
            f"The record cannot orient the link within one step between {pairs(undirected)}, so no push is passed "
            "along it. Sample faster, or name the cause in require."
        )
        yield Finding("unoriented", text, names[undirected.any(axis=0)])
    if (values := len(question.node) * fit.account.memory) >= fit.rows:
        yield Finding(
            "few_rows",
            f"The record has {fit.rows:,} complete windows for {values:,} lagged values, so weak links are missed.",
        )
