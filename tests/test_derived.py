"""What is derived from responses: differences, variance shares, forced changes, and responses by an instrument."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.tsa.api import VAR

import jaxresp as jxr
from jaxresp.results._bands import anderson_rubin

MATRIX = np.array([[0.5, 0], [0.4, 0.3]])
TRUTH = np.array([np.linalg.matrix_power(MATRIX, lag)[:, 0] for lag in range(7)])


def confounded(seed, rows=1500, strength=1.0, memory=0.8):
    """x drives y, a hidden driver with a memory moves both, and z moves x alone."""
    draws, values = np.random.default_rng(seed).standard_normal((rows, 4)), np.zeros((rows, 4))
    for row in range(1, rows):
        x, y, z, hidden = values[row - 1]
        z, now = 0.5 * z + draws[row, 2], memory * hidden + draws[row, 3]
        values[row] = 0.5 * x + strength * z + now, 0.4 * x + 0.3 * y + now + (memory > 0) * hidden, z, now
        values[row, :2] += draws[row, :2] / 2
    return pd.DataFrame(values[:, :3], columns=["x", "y", "z"])


def codes(response):
    return {finding.code for finding in response.findings}


def test_a_difference_cancels_the_errors_of_one_fit_and_adds_those_of_two(pair):
    first, second = (jxr.analyze(half, horizon=6, lags=1).response for half in np.split(pair, 2))
    assert not (first - first.select(causes=["x0"])).se.any()
    gap = first - second
    np.testing.assert_allclose(gap.value, first.value - second.value)
    np.testing.assert_allclose(gap.se[1:, 1, 0], np.hypot(first.se, second.se)[1:, 1, 0], rtol=0.2)
    np.testing.assert_allclose(gap.cumulative().value, (first.cumulative() - second.cumulative()).value, atol=1e-12)
    with pytest.raises(jxr.InputError, match="Cannot subtract a cumulative response"):
        first - second.cumulative()
    with pytest.raises(jxr.InputError, match="no cause in common"):
        first.select(causes=["x0"]) - second.select(causes=["x1"])


def test_a_difference_of_direct_estimates_pairs_their_blocks(pair):
    short, long = (jxr.linear_response(pair, horizon, lags=1, method="direct") for horizon in (3, 6))
    assert (long - short).value.shape == (4, 2, 2)
    assert (long - short).se.max() < 1e-6 < long.se[1:].min()


def test_variance_shares_are_those_of_statsmodels(pair):
    response = jxr.linear_response(pair, 9, lags=2, orthogonal=True, adjust="none")
    expected = VAR(pair).fit(2).fevd(10).decomp.swapaxes(0, 1)
    np.testing.assert_allclose(response.variance_shares(), expected, atol=1e-8)
    value, low, high = response.variance_shares(level=0.95)
    assert 0.25 < low[-1, 1, 0] < value[-1, 1, 0] < high[-1, 1, 0] < 0.5
    for wrong in (jxr.linear_response(pair, 3), response.select(causes=["x0"]), response.cumulative()):
        with pytest.raises(jxr.InputError, match="all orthogonal shocks"):
            wrong.variance_shares()


def test_a_steady_forcing_has_the_bands_of_the_cumulative_response(pair):
    response = jxr.linear_response(pair, 8).select(causes=["x0"])
    band = response.forced(np.full(9, 2.0), level=0.9)
    expected = response.cumulative().value, *response.cumulative().interval(0.9)
    np.testing.assert_allclose(band, 2 * np.array(expected)[..., 0], atol=1e-9)


def test_a_forcing_past_the_linear_range_is_not_answered_in_silence():
    rows = np.random.default_rng(0).standard_normal((1500, 2))
    for row in range(1, len(rows)):
        rows[row, 1] = 0.4 * rows[row - 1, 1] + np.tanh(2 * rows[row - 1, 0]) + rows[row, 1] / 2
    response = jxr.analyze(rows, horizon=10, lags=1, inputs=["x0"]).response.select(causes=["x0"], effects=["x1"])
    assert response.forced(np.full(10, 0.2))[-1] == pytest.approx(0.2 * 0.73 / 0.6, rel=0.1)
    with pytest.warns(UserWarning, match="intervene") as caught:
        response.forced(np.full(10, 2.0))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("method", ["markov", "direct"])
def test_an_instrument_sees_past_a_hidden_driver(method):
    record = confounded(0, rows=6000)
    assert np.abs(jxr.linear_response(record[["x", "y"]], 6).value[..., 0] - TRUTH).max() > 0.3
    response = jxr.linear_response(record, 6, instrument={"x": "z"}, method=method)
    assert (response.causes, response.effects) == (("x",), ("x", "y"))
    assert (np.abs(response.value[..., 0] - TRUTH) <= 3.5 * response.se[..., 0]).all()
    assert response.se.max() < 0.08
    assert "not_invertible" in codes(jxr.linear_response(record, 6, instrument={"x": "z"}, method="proxy"))


def test_a_weak_instrument_has_unbounded_bands(tmp_path):
    response = jxr.linear_response(confounded(2, 400, strength=0), 6, instrument={"x": "z"})
    assert "weak_instrument" in codes(response)
    response.save(tmp_path / "weak")
    for own in (jxr.load(tmp_path / "weak"), response.cumulative(), response - response.mapped(lambda a: a / 2)):
        assert np.isinf(own.interval()[1][2:]).all()
    assert response.interval()[0][0, 0, 0] == 1
    assert np.isinf(response.forced(np.ones(7), level=0.95).low[2:]).all()


def test_anderson_rubin_bands_of_normal_draws_are_fiellers():
    top, bottom = np.random.default_rng(0).multivariate_normal([0, 1], [[1, 0.2], [0.2, 0.09]], 200_000).T
    square = norm.ppf(0.975) ** 2
    expected = np.sort(np.roots([1 - 0.09 * square, 2 * 0.2 * square, -square]))
    np.testing.assert_allclose(np.ravel(anderson_rubin(top[:, None], bottom[:, None], 0.025)), expected, rtol=0.03)


def test_bad_instruments_are_refused():
    record = confounded(0, 200)
    for instrument, message in [({"x": "w"}, "names 'w'"), ({"x": "x"}, "twice"), ("z", "must map a cause")]:
        with pytest.raises(jxr.InputError, match=message):
            jxr.linear_response(record, 3, instrument=instrument)
    with pytest.raises(jxr.InputError, match="must vary"):
        jxr.linear_response(record.assign(z=1.0), 3, instrument={"x": "z"})


def test_the_published_macroeconomic_figures(shared):
    record = pd.read_csv(shared / "data/macro/gertler_karadi_2015.csv")
    record.loc[record["date"].str.startswith("1990"), "ff4_tc"] = np.nan
    response = jxr.linear_response(record, 48, lags=12, instrument={"gs1": "ff4_tc"})
    assert response.first_stage_f == pytest.approx([21.55], abs=0.005)
    record = pd.read_csv(shared / "data/macro/stock_watson_2001.csv")[["infl", "unemp", "ff"]]
    shares = jxr.linear_response(record, 11, lags=4, orthogonal=True).variance_shares()
    np.testing.assert_allclose(shares, VAR(record.to_numpy()).fit(4).fevd(12).decomp.swapaxes(0, 1), atol=1e-6)
