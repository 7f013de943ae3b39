"""`granger`: the classical linear test of whether one variable's past helps to predict another."""

import itertools
from collections.abc import Iterable

import numpy as np
from scipy.special import fdtrc

from .. import arguments
from ..arguments import Adjust
from ..fitting import choose_lags, ridge
from ..results import Graph, PairCurves
from ..series import Lagged, SeriesLike, as_series, usable
from ._question import GraphQuestion, Groups, Links
from ._spectral import spectra


def granger(
    series: SeriesLike,
    *,
    lags: int | str = "auto",
    conditional: bool = True,
    spectral: bool = False,
    frequencies: int = 129,
    fdr: float = 0.05,
    inputs: Iterable[str] = (),
    groups: Groups = None,
    targets: Iterable[str] | None = None,
    require: Links = (),
    forbid: Links = (),
    adjust: Adjust = "auto",
) -> Graph:
    """Granger's F test for all pairs, from one Gram matrix. For groups it is Rao's F for Wilks's ratio.

    For one effect, `F = ((RSS without the cause - RSS) / q) / (RSS / dof)`, for `q` tested coefficients of a vector
    autoregression (Granger 1969). A unit root gets one more lag, which is not tested (Toda and Yamamoto 1995).
    It assumes linear links and noise of a constant size. `discover` does not.

    Args:
        series: A `Series`, or anything that makes one.
        lags: Rows of memory. By default they are chosen on held-out data.
        conditional: Test each pair given the past of all others. Otherwise each pair is looked at alone.
        spectral: Also split each link over frequency (Geweke), as `graph.spectrum`.
        frequencies: How many, evenly spaced from zero to half the sampling rate.
        fdr: The expected share of false links among those found.
        inputs: The variables that are set from outside, which nothing causes.
        groups: Maps a node's name to its columns. A column that is in no group is a node of its own.
        targets: The nodes whose causes are wanted. By default, all.
        require: Pairs `(cause, effect)` that are known to be linked.
        forbid: Pairs `(cause, effect)` that are known not to be.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`. "none" gives the textbook test.

    Returns:
        The `Graph`. Its `score` is the root of the likelihood-ratio statistic, and `strength` the ratio of the two RSS.
    """
    series = as_series(series)
    question = (
        GraphQuestion.of(series, fdr, inputs, targets, groups, require, forbid).about(usable(series)).prepared(adjust)
    )
    series, members, size = question.series, question.members, len(question.names)
    lags, cycles = (
        choose_lags(series, lags),
        np.linspace(0, 0.5, arguments.count("frequencies", frequencies, 2, 10_000)),
    )
    memory, roots = lags + bool(series.unit_roots), np.isin(series.names, series.unit_roots)
    at_once = len(roots) if conditional else sum(sorted(map(len, members))[-2:])
    least = (memory + 1) * at_once + series.regressors.shape[1] + 3
    table = Lagged.of(series, memory, least=least, remedy=", or `discover`, which needs fewer")
    gram, results = table.gram()[0], np.zeros((5, size, size))
    spectrum = np.zeros((len(cycles) * spectral, size, size))
    for nodes in [range(size)] if conditional else itertools.combinations(range(size), 2):
        model, block = _Autoregression(table, gram, roots, lags, [members[at] for at in nodes]), np.ix_(nodes, nodes)
        results[:, *block] = model.tests()
        if spectral:
            spectrum[:, *block] = spectra(model.weights[model.tested].swapaxes(1, 2), model.errors, model.nodes, cycles)
    score, p_value, strength, delay, sign = results
    return question.graph(
        f"{'conditional' if conditional else 'pairwise'} Granger tests",
        score=score,
        p_value=p_value,
        delay=delay,
        strength=strength,
        sign=sign,
        memory=lags,
        rows=len(table),
        over_frequency=PairCurves(cycles / series.dt, spectrum * (question.tested | question.required))
        if spectral
        else None,
    )


class _Autoregression:
    """The vector autoregression of some nodes, whose variables it numbers in their order."""

    def __init__(
        self, table: Lagged, gram: np.ndarray, roots: np.ndarray, lags: int, members: list[np.ndarray]
    ) -> None:
        variables, known = np.concatenate(members), table.known.shape[1]
        columns = known + table.size * np.arange(table.lags + 1)[:, None] + variables
        untested = columns[lags:-1, roots[variables]]  # Toda and Yamamoto's extra lag
        design = np.concatenate([columns[:lags].ravel(), untested.ravel(), np.arange(known)])
        self.inverse = ridge(gram[np.ix_(design, design)], np.eye(len(design)))
        cross = gram[np.ix_(design, columns[-1])]
        self.weights = self.inverse @ cross
        self.errors = gram[np.ix_(columns[-1], columns[-1])] - cross.T @ self.weights
        self.errors += 1e-11 * len(table) * np.eye(len(variables))
        self.tested = np.arange(lags * len(variables)).reshape(lags, -1)  # [lag, variable]
        self.nodes = np.split(np.arange(len(variables)), np.cumsum([len(own) for own in members[:-1]], dtype=int))
        self.dof = len(table) - len(design)

    def tests(self) -> np.ndarray:
        """`[what, effect, cause]`: the score, p-value, strength, delay and sign. Nodes of one size go together."""
        sizes, results = np.array([len(node) for node in self.nodes]), np.zeros((5, len(self.nodes), len(self.nodes)))
        t = self.weights / np.sqrt(np.outer(np.diag(self.inverse), np.diag(self.errors)))
        for outputs, width in itertools.product(set(sizes.tolist()), repeat=2):
            effects, causes = np.flatnonzero(sizes == outputs), np.flatnonzero(sizes == width)
            now = np.array([self.nodes[at] for at in effects])
            past = np.array([self.tested[:, self.nodes[at]].ravel() for at in causes])
            picked = past[None, :, :, None], now[:, None, None]  # [effect, cause, term, output]
            weights, errors = self.weights[picked], self.errors[now[:, :, None], now[:, None]][:, None]
            gained = weights.swapaxes(2, 3) @ np.linalg.inv(self.inverse[past[:, :, None], past[:, None]]) @ weights
            ratio = np.maximum(np.linalg.slogdet(errors + gained)[1] - np.linalg.slogdet(errors)[1], 0)
            statistic, dofs = _rao(ratio, outputs, past.shape[1], self.dof)
            each = t[picked].reshape(len(effects), len(causes), -1)
            best = np.abs(each).argmax(axis=2)
            results[:, *np.ix_(effects, causes)] = (
                np.sqrt(self.dof * ratio),
                fdtrc(*dofs, statistic),
                1 + np.einsum("ecoo,eo->ec", gained, 1 / np.diag(self.errors)[now]) / outputs,
                1 + best // (outputs * width),
                np.sign(np.take_along_axis(each, best[..., None], 2)[..., 0]),
            )
        return results


def _rao(log_ratio: np.ndarray, outputs: int, tested: int, dof: int) -> tuple[np.ndarray, tuple[float, float]]:
    """An F statistic and its degrees of freedom, which are exact for one or two outputs."""
    both = outputs * tested
    power = np.sqrt((both**2 - 4) / (outputs**2 + tested**2 - 5)) if outputs**2 + tested**2 > 5 else 1.0
    left = (dof - (outputs - tested + 1) / 2) * power - (both - 2) / 2
    return np.expm1(log_ratio / power) * left / both, (both, left)
