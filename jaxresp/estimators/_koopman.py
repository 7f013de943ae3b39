"""`koopman_response`: powers of the one-step operator on a dictionary."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arguments import Adjust, Key
from ..fitting import FOLDS, Penalty, ridge
from ..results import Response
from ..series import Lagged, SeriesLike
from ._bases import Polynomials, ladder
from ._curves import all_then_without_each, block_count, jackknife, linear_lifetime, with_bias
from ._setting import EstimatorSetup

# A smaller dictionary must cut the estimated square error to this share, since bands do not hold its bias.
WORTH_A_BIAS = 0.5
LONGEST_PILOT = 50
GROWTH = 1e-3
# The last two degrees may move the response by this many standard errors, or by this share of it.
SETTLED_ERRORS, SETTLED_SHARE = 2.5, 0.03


def koopman_response(
    series: SeriesLike,
    horizon: float | None = None,
    *,
    lags: int | str = "auto",
    degree: int | str = "auto",
    ridge: float | str | None = None,
    lasso: float | str | None = None,
    inputs: Iterable[str] = (),
    adjust: Adjust = "auto",
    key: Key = None,
) -> Response:
    """The response `B K**n E[grad f]`, where `K` best predicts polynomials `f` of a window from those one row before.

    It allows for curves and, as it assumes that the window holds the whole state, is the most precise of the
    estimators that do. Its errors come from a jackknife over blocks of rows.

    Args:
        series: A `Series`, or anything that makes one.
        horizon: The last lag, in the unit of `dt`. By default, long enough for the response to die away.
        lags: Rows of memory. By default they are chosen from the record.
        degree: The polynomials' highest degree. By default, as high as the record allows at little cost in precision.
        ridge: A penalty on the squares of the operator's standardised entries, or "auto" to cross-validate one.
        lasso: The same, on their absolute values.
        inputs: The variables that are set from outside.
        adjust: What to allow for among trends, cycles and unit roots, as in `prepare`. "none" fits the record as it is.
        key: Not used, since nothing is drawn. It lets the estimators stand in for one another.
    """
    penalty, setup = Penalty.of(ridge, lasso), EstimatorSetup.of(series, horizon, lags, degree, inputs, adjust)
    table, steps = setup.table, setup.steps
    bases = ladder(table, setup.terms) if degree == "auto" else [Polynomials.of_degree(table, degree)]
    sums = OperatorSums.of(table, bases[-1])
    operator, unsettled = sums.best(bases, linear_lifetime(setup.problem))
    curves, how = operator.curves(steps), f"powers of the operator on {operator.basis}"
    if unsettled is not None:
        curves = with_bias(curves, unsettled.curves(steps)[0] - curves[0])
        how += " (with wider bands, as it still changes with the degree)"
    if not penalty.plain:
        penalty, value = sums.penalised(operator, penalty, steps)
        curves, how = with_bias(curves - curves[0] + value, value - curves[0]), f"{how} ({penalty})"
    return setup.response(curves, "koopman", how)


class KoopmanFit(NamedTuple):
    """Each array's first axis holds the fit to all windows, and then the fits without each block."""

    basis: Polynomials
    matrices: np.ndarray  # [fit, term, term]
    slopes: np.ndarray  # [fit, term, cause]

    @property
    def radius(self) -> float:
        return np.abs(np.linalg.eigvals(self.matrices[0])).max()

    def powers(self, steps: int) -> np.ndarray:
        size, moved = self.slopes.shape[-1], self.slopes
        curves = np.empty((len(moved), steps + 1, size, size))
        with np.errstate(all="ignore"):
            for lag in range(steps + 1):
                curves[:, lag], moved = moved[:, :size], self.matrices @ moved
        return curves

    def curves(self, steps: int) -> np.ndarray:
        return jackknife(self.powers(steps))


class OperatorSums(NamedTuple):
    """Block sums of standardised features, from which the operator on a basis or on its first terms is fitted."""

    products: np.ndarray  # [block, term, term + term one row later]
    slopes: np.ndarray  # [block, term, cause]
    known: int
    linear: int  # the known terms and the state

    @classmethod
    def of(cls, table: Lagged, basis: Polynomials) -> "OperatorSums":
        blocks, known, terms = block_count(table), table.known.shape[1], table.terms + len(basis)

        def columns(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            rows = table.rows[batch]
            both = np.union1d(rows, rows + 1)  # most windows follow another, and are built once
            features, at = basis.features(table, both), np.searchsorted(both, rows)
            return features[at], np.hstack([features[at], features[at + 1, known:]])

        products = table.sums(columns, blocks, 2 * terms)
        sizes = np.sqrt(np.diag(products.sum(axis=0)) / len(table))
        sizes = np.where((np.arange(terms) >= table.terms) & (sizes > 0), sizes, 1)
        products /= np.outer(sizes, np.append(sizes, sizes[known:]))
        return cls(products, basis.slopes(table, blocks) / sizes[:, None], known, table.terms)

    def operator(self, basis: Polynomials) -> KoopmanFit:
        terms = self.linear + len(basis)
        sums, slopes = all_then_without_each(self._products(terms)), all_then_without_each(self.slopes[:, :terms])
        matrices = ridge(sums[..., :terms], sums[..., terms:])[:, self.known :].swapaxes(1, 2)
        return KoopmanFit(basis, matrices.copy(), slopes[:, self.known :] / sums[:, :1, :1])

    def best(self, bases: list[Polynomials], pilot: int) -> tuple[KoopmanFit, KoopmanFit | None]:
        """The operator to use, and one of lower degree if the response has not settled between the two."""
        operators = [self.operator(basis) for basis in bases]
        # A true operator has no growing mode. A fitted one that does would swamp the late lags.
        while len(operators) > 1 and operators[-1].radius > max(operators[0].radius, 1) + GROWTH:
            operators.pop()
        with np.errstate(all="ignore"):
            curves = np.nan_to_num(
                [operator.curves(min(pilot, LONGEST_PILOT))[:, 1:] for operator in operators], nan=1e50
            )
        curves = curves.clip(-1e50, 1e50)
        variance = lambda curves: ((curves[1:] - curves[0]) ** 2).sum()
        bias = lambda curves, others: max(((curves - others)[0] ** 2).sum() - variance(curves - others), 0)
        at = len(operators) - 1
        for lower in reversed(range(at)):
            if variance(curves[lower]) + 2 * bias(curves[lower], curves[at]) < WORTH_A_BIAS * variance(curves[at]):
                at = lower
        # Degrees count in pairs, since a symmetric system has only the odd ones.
        allowed = max(SETTLED_ERRORS**2 * variance(curves[at]), SETTLED_SHARE**2 * (curves[at, 0] ** 2).sum())
        unsettled = at == len(operators) - 1 >= 3 and bias(curves[at - 2], curves[at]) > allowed
        return operators[at], operators[at - 2] if unsettled else None

    def penalised(self, operator: KoopmanFit, penalty: Penalty, steps: int) -> tuple[Penalty, np.ndarray]:
        """The penalty, chosen for predicting the next row, and the response under it."""
        terms = self.linear + len(operator.basis)
        blocks = self._products(terms)
        folds = np.stack([blocks[fold::FOLDS].sum(axis=0) for fold in range(min(FOLDS, len(blocks)))])
        penalty = penalty.chosen(folds[..., : terms + self.slopes.shape[-1]], terms, self.known)
        matrix = penalty.solve(folds.sum(axis=0), terms, self.known)[self.known :].T
        return penalty, KoopmanFit(operator.basis, matrix[None], operator.slopes[:1]).powers(steps)[0]

    def _products(self, terms: int) -> np.ndarray:
        later = self.products.shape[1] + np.arange(terms - self.known)
        return self.products[:, :terms, np.append(np.arange(terms), later)]
