"""Levenberg-Marquardt and multiple shooting, against SciPy and against dense linear algebra."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.stats import multivariate_normal

from jaxresp.fitting import Pieces, Shooting, correlation_time, levenberg_marquardt


class Rosenbrock(NamedTuple):
    at: np.ndarray
    cost: float
    floor: float
    gram: np.ndarray
    pull: np.ndarray

    @classmethod
    def of(cls, at):
        residuals, slopes = np.array([10 * (at[0] ** 2 - at[1]), at[0] - 1]), np.array([[20 * at[0], -10], [1, 0]])
        return cls(at, residuals @ residuals, residuals @ residuals, slopes.T @ slopes, -slopes.T @ residuals)


@pytest.mark.parametrize("scaled", [True, False])
def test_a_curved_valley(scaled):
    moved = lambda point, step, *_: Rosenbrock.of(point.at + step)
    found, _ = levenberg_marquardt(Rosenbrock.of(np.array([-1.2, 1])), moved, steps=60, tolerance=1e-9, scaled=scaled)
    np.testing.assert_allclose(found.at, 1, atol=1e-6)


def one_row_each(rows, noise, step, by_state, by_parameter):
    """The pieces of a map of one variable and one parameter."""

    def simulate(parameters, nodes):
        errors, given = (rows[:, None] - nodes) / noise, (parameters[0], nodes)
        own = np.full((len(rows), 1, 1), noise**-2.0), errors / noise, np.zeros((len(rows), 1, 1))
        slopes = (function(*given)[..., None] for function in (by_state, by_parameter))
        return Pieces(np.sum(errors**2), np.zeros((1, 1)), np.zeros(1), *own, step(*given), *slopes)

    return simulate


def slack(rows, variance):
    return np.append(np.full(rows - 1, variance), np.inf)[:, None]


def test_joined_pieces_give_the_fit_of_one_path():
    rows = 3 * 0.9 ** np.arange(40) + 0.1 * np.random.default_rng(0).standard_normal(40)
    problem = Shooting(
        one_row_each(rows, 0.1, lambda a, x: a * x, lambda a, x: a + 0 * x, lambda _, x: x), slack(40, 0)
    )
    found, _ = problem.solve(problem.at(np.array([0.5]), rows[:, None]), steps=40, tolerance=1e-12)
    single = least_squares(lambda p: (p[1] * p[0] ** np.arange(40) - rows) / 0.1, [0.9, 3], xtol=1e-14, ftol=1e-14)
    assert [found.parameters[0], found.nodes[0, 0], found.cost] == pytest.approx([*single.x, 2 * single.cost], rel=1e-5)
    assert 1 / found.gram[0, 0] == pytest.approx(np.linalg.inv(single.jac.T @ single.jac)[0, 0], rel=0.01)


def test_with_slack_the_cost_is_the_likelihood_of_a_noisy_autoregression():
    rows, lags = 0.01 * np.random.default_rng(0).standard_normal(30), np.subtract.outer(*[np.arange(30)] * 2)
    pieces = one_row_each(rows, 0.01, lambda a, x: a * x, lambda a, x: a + 0 * x, lambda _, x: x)
    shot = Shooting(pieces, slack(30, 3e-5)).at(np.array([0.8]), np.zeros((30, 1)))
    spread = np.tril(0.8 ** np.abs(lags)) * np.sqrt([1.0] + [3e-5] * 29)  # the first state is as good as unknown
    exact = -2 * multivariate_normal(cov=spread @ spread.T + 1e-4 * np.eye(30)).logpdf(rows)
    assert shot.floor + shot.log_determinant + 30 * np.log(2 * np.pi * 1e-4) == pytest.approx(exact, abs=0.01)


def test_chaos_is_fitted_where_one_path_could_not_be():
    path = [0.3]
    for _ in range(499):
        path.append(3.9 * path[-1] * (1 - path[-1]))
    rows = path + 0.002 * np.random.default_rng(0).standard_normal(500)
    rule = lambda r, x: r * x * (1 - x), lambda r, x: r * (1 - 2 * x), lambda _, x: x * (1 - x)
    problem = Shooting(one_row_each(rows, 0.002, *rule), slack(500, 1e-12))
    found, _ = problem.solve(problem.at(np.array([3.5]), rows[:, None]), steps=40, tolerance=1e-9)
    assert found.parameters[0] == pytest.approx(3.9, abs=3e-4)
    assert np.median(np.abs(found.nodes[:, 0] - path)) < 3e-4


def test_the_correlation_time_of_an_autoregression():
    from scipy.signal import lfilter

    white = np.random.default_rng(0).standard_normal((100_000, 1))
    assert correlation_time(np.hstack([white, lfilter([1], [1, -0.8], white, axis=0)])) == pytest.approx(
        [1, 9], rel=0.1
    )
