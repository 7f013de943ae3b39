"""`linear_response`, `VAR` and the solvers under them."""

import jax
import numpy as np
import pandas as pd
import pytest
from cases.linear import PAIR, autoregression, powers, relative_error

import jaxresp as jxr
from jaxresp.fitting._autoregression import least_squares_bias
from jaxresp.fitting._lasso import lasso, lasso_path
from jaxresp.series import Lagged


@pytest.mark.parametrize("rows", [200, 20])
def test_lasso_meets_the_conditions_of_its_minimum(rows):
    generator = np.random.default_rng(0)
    design = np.tanh(generator.standard_normal((rows, 4)) @ generator.standard_normal((4, 40)) / 2)
    gram, cross = design.T @ design, design.T @ (design[:, :2] + 0.1 * generator.standard_normal((rows, 2)))
    penalties = np.outer([10, 0.3, 0.01], np.arange(40) > 0)
    for penalty, weights in zip(penalties[..., None], lasso_path(gram, cross, penalties), strict=True):
        pull = cross - gram @ weights
        np.testing.assert_allclose(pull[weights != 0], (penalty * np.sign(weights))[weights != 0], atol=1e-7)
        assert (np.abs(pull) <= penalty + 1e-7).all()
        np.testing.assert_allclose(lasso(gram, cross, penalty[:, 0]), weights, atol=1e-6)


def test_matches_statsmodels(pair):
    from statsmodels.tsa.api import VAR

    theirs = VAR(pair).fit(3).irf(6)
    ours = jxr.linear_response(pair, 6, lags=3)
    np.testing.assert_allclose(ours.value, theirs.irfs, atol=1e-10)
    np.testing.assert_allclose(ours.se[1:], theirs.stderr()[1:], rtol=0.15)
    for method, lags in (("markov", 7), ("direct", 2)):
        shocks = jxr.linear_response(pair, 6, lags=3, orthogonal=True, method=method)
        np.testing.assert_allclose(shocks.value[:lags], theirs.orth_irfs[:lags], atol=1e-10)
        np.testing.assert_allclose(shocks.se[:2], theirs.stderr(orth=True)[:2], rtol=0.35, atol=1e-12)


def test_e1(shared):
    data, table = (pd.read_csv(shared / "data/responses" / name) for name in ("e1_dlog.csv", "e1_irf.csv"))
    for column, orthogonal in (("irf", False), ("orth_irf", True)):
        ours = jxr.linear_response(data, table.step.max(), lags=2, orthogonal=orthogonal).to_frame()
        both = ours.astype({"lag": int}).merge(
            table, left_on=["lag", "cause", "effect"], right_on=["step", "impulse", "response"]
        )
        assert len(both) == len(table)
        np.testing.assert_allclose(both.value, both[column], atol=1e-5)


@pytest.mark.parametrize("columns", [["Q1", "T1"], ["Q1", "T1", "T2"]])
def test_sine_runs_predict_the_heaters_measured_step(shared, columns):
    folder = shared / "data/responses/heater"
    runs = pd.read_csv(folder / "step_50.csv").groupby("trajectory")
    measured = np.mean([run.T1.to_numpy()[:899] - run.T1.iloc[0] for _, run in runs], axis=0)
    response = jxr.linear_response(jxr.read(*sorted(folder.glob("sin_*.csv")), columns=columns), inputs=["Q1"])
    predicted = response.select(causes=["Q1"], effects=["T1"]).forced(np.full(899, 50.0))[:, 0]
    assert np.linalg.norm(predicted - measured) < 0.1 * np.linalg.norm(measured)


def test_direct_is_a_regression_at_each_lag(pair):
    pair[[100, 700], [0, 1]] = np.nan
    response = jxr.linear_response(pair, 5, lags=1, method="direct")
    for lag in (1, 5):
        spans = np.lib.stride_tricks.sliding_window_view(pair, lag + 1, axis=0)
        spans = spans[np.isfinite(spans).all(axis=(1, 2))]
        design = np.column_stack([spans[..., 0], np.ones(len(spans))])
        np.testing.assert_allclose(response.value[lag], np.linalg.lstsq(design, spans[..., -1])[0][:2].T, atol=1e-9)


@pytest.mark.parametrize("method", ["markov", "direct"])
def test_a_kick_to_a_persistent_input_lasts_one_row(method):
    record = jxr.Series(autoregression([[0.9, 0], [0.4, 0.5]], 5000), dt=0.5)
    response = jxr.linear_response(record, 4, inputs=["x0"], method=method)
    true = powers([[0, 0], [0.4, 0.5]], 8)
    assert (np.abs(response.value - true) <= 4 * response.se + 1e-12).all() and response.se.max() < 0.03
    assert response.forced(np.tile([1.0, 0.0], (9, 1)))[-1] == pytest.approx([1, 0.8], abs=0.05)


@pytest.mark.parametrize("method", ["markov", "direct"])
def test_an_explicit_ridge_is_the_papers_formula(pair, method):
    standard = (pair - pair.mean(axis=0)) / pair.std(axis=0)
    both = np.cov(standard[:-1], standard[1:], rowvar=False, bias=True)
    response = jxr.linear_response(standard, 2, lags=1, ridge=0.5, method=method)
    np.testing.assert_allclose(
        response.value[1], both[2:, :2] @ np.linalg.inv(both[:2, :2] + 0.5 * np.eye(2)), atol=1e-9
    )
    low, high = response.interval()
    assert "ridge=0.5" in response.findings[-1] and low[1, 0, 0] < 0.7 < high[1, 0, 0]


@pytest.mark.parametrize("method", ["markov", "direct"])
def test_chosen_penalties_beat_least_squares_on_a_sparse_network(method):
    matrix = 0.4 * np.eye(20) + 0.3 * np.eye(20, k=-1)
    record, true = autoregression(matrix, 80), powers(matrix, 2)
    plain, ridge, sparse = (
        jxr.linear_response(record, 2, lags=1, method=method, draws=0, **penalty).value
        for penalty in ({}, {"ridge": "auto"}, {"lasso": "auto"})
    )
    assert relative_error(sparse, true) < relative_error(ridge, true) < 0.8 * relative_error(plain, true)
    assert (sparse[1] == 0).mean() > 0.5


def test_more_variables_than_rows():
    record, true = autoregression(0.5 * np.eye(40), 30), powers(0.5 * np.eye(40), 2)
    response = jxr.linear_response(record, 2)
    low, high = response.interval()
    assert "ridge=" in response.findings[-1] and ((low <= true) & (true <= high))[1:].mean() > 0.92
    with pytest.raises(jxr.InputError, match=r'Too few rows.*lags="auto"'):
        jxr.linear_response(record[:15, :8], 2, lags=5)
    assert "ridge=" in jxr.linear_response(record[:15, :8], 2, lags=5, ridge="auto").findings[-1]


@pytest.mark.parametrize(("trend", "expected"), [(False, -(1 + 3 * 0.6)), (True, -(2 + 4 * 0.6))])
def test_bias_has_its_closed_form(trend, expected):
    series = jxr.Series(autoregression([[0.6]], 2000))
    table = Lagged.of(series.replace(regressors=np.arange(2000.0)[:, None]) if trend else series, 1)
    bias = least_squares_bias(table, np.array([[0.6]]), np.array([[(1 - 0.6**2) / 2000]]), np.eye(1))
    assert 2000 * bias[0, 0] == pytest.approx(expected, rel=0.02)


def test_bands_hold_for_a_persistent_series_of_100_rows():
    true, covered = powers([[0.95]], 10), []
    for seed in range(150):
        low, high = jxr.linear_response(autoregression([[0.95]], 100, seed), 10, draws=400).interval()
        covered.append(((low <= true) & (true <= high))[1:].mean())
    assert 0.88 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("method", ["markov", "direct"])
def test_cumulative_bands_come_from_accumulated_errors(method):
    summed = [
        jxr.linear_response(autoregression(PAIR, 500, seed), 8, lags=1, method=method, draws=200).cumulative()
        for seed in range(100)
    ]
    spread, stated = np.std([one.value[-1] for one in summed], axis=0), np.mean([one.se[-1] for one in summed], axis=0)
    np.testing.assert_allclose(stated, spread, rtol=0.2)


def test_a_fitted_var_responds_alike_on_the_engine(pair):
    settings = {"lags": 2, "inputs": ["x0"], "draws": 50, "key": 3}
    ours = jxr.linear_response(pair, 5, **settings)
    engine = jxr.response(jxr.surrogates.VAR.fit(pair, **settings), 5)
    np.testing.assert_allclose(engine.interval(), ours.interval(), atol=1e-5)
    np.testing.assert_allclose(engine.forced(pair[:6]), ours.forced(pair[:6]), atol=1e-5)


def test_an_explosive_fit_is_reported():
    record = 1.2 ** np.arange(60) + np.random.default_rng(0).standard_normal(60)
    with pytest.raises(jxr.NumericalError, match="overflows from lag"):
        jxr.linear_response(record[:, None], 5000, lags=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": 0.5}, "shorter than one sample"),
        ({"horizon": 1e9}, "would need about"),
        ({"lags": 0}, "lags must be at least 1"),
        ({"lags": "best"}, "lags must be a whole number"),
        ({"method": "ols"}, "method must be one of"),
        ({"ridge": -1}, "ridge must be a positive"),
        ({"lasso": "cv"}, "lasso must be one of"),
        ({"ridge": 1, "lasso": 1}, "not both"),
        ({"inputs": ["q"]}, "inputs names 'q'"),
        ({"inputs": ["x0", "x1"]}, "Every variable is an input"),
        ({"draws": 1e9}, "would need about"),
        ({"horizon": 1995, "method": "direct"}, "Use horizon="),
    ],
)
def test_bad_settings(pair, settings, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.linear_response(pair, **{"horizon": 5} | settings)


def test_a_gradient_reaches_the_records_values(pair):
    value = lambda rows: jxr.linear_response(rows, 3, lags=2, draws=0, adjust="none").value[2, 1, 0]
    rows, nudge = pair[:300], 1e-5 * np.random.default_rng(0).standard_normal((300, 2))
    with jax.enable_x64(True):
        traced, gradient = jax.jit(jax.value_and_grad(value))(rows)
        assert float(traced) == pytest.approx(value(rows), rel=1e-9)
        assert float(np.sum(np.asarray(gradient) * nudge)) == pytest.approx(
            (value(rows + nudge) - value(rows - nudge)) / 2, rel=1e-5
        )
    with pytest.raises(jxr.InputError, match="numbers for horizon and lags"):
        jax.jit(jxr.linear_response)(rows)


def test_a_fit_of_a_million_rows_lowers_for_cuda():
    fit = jax.jit(lambda rows: jxr.linear_response(rows, 10, lags=5).se)
    program = jax.export.export(fit, platforms=["cuda"])(jax.ShapeDtypeStruct((10**6, 10), "float32"))
    assert program.out_avals[0].shape == (11, 10, 10) and "callback" not in program.mlir_module()


def test_too_many_lagged_values_are_refused():
    with pytest.raises(jxr.InputError, match="The limit is 10,000"):
        jxr.linear_response(np.random.default_rng(0).standard_normal((40_000, 10)), 5, lags=3000, adjust="none")
