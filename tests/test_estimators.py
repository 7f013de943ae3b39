"""The estimators that allow for curves, and the faults that every response from a record must be free of."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from cases.linear import PAIR, autoregression, powers, recursion, relative_error

import jaxresp as jxr
from jaxresp.estimators._bases import ladder
from jaxresp.series import Lagged

CURVED = {"koopman": jxr.koopman_response, "score": jxr.score_response, "debiased": jxr.debiased_response}
VERBS = CURVED | {
    "markov": jxr.linear_response,
    "direct": functools.partial(jxr.linear_response, method="direct"),
    "lasso": functools.partial(jxr.linear_response, lasso="auto"),
    "analyze": lambda record, horizon, **settings: jxr.analyze(record, horizon=horizon, **settings).response,
}
every_verb = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)


def wells(state):
    return np.array([1.4 * np.tanh(state[0]), 0.6 * state[1] + 0.4 * state[0]])


@functools.cache
def wells_and_truth():
    """A record of a bistable map, and the mean product of the map's exact Jacobians along it."""
    record = recursion(wells, 2, 20_000, noise=0.5)
    jacobians = np.tile([[0.0, 0], [0.4, 0.6]], (len(record), 1, 1))
    jacobians[:, 0, 0] = 1.4 / np.cosh(record[:, 0]) ** 2
    products = [np.eye(2)[None]]
    for lag in range(4):
        products.append(jacobians[lag : lag - 4] @ products[-1])
    return record, np.array([product.mean(axis=0) for product in products])


def holds(response, true, errors=4):
    return (np.abs(response.value - true) <= errors * response.se + 1e-9).all()


@pytest.mark.parametrize("name", [*CURVED, "neural", "lasso"])
def test_a_curved_response(name):
    record, true = wells_and_truth()
    special = {"neural": (jxr.score_response, {"score": "neural"}), "lasso": (jxr.koopman_response, {"lasso": "auto"})}
    verb, settings = special.get(name) or (CURVED[name], {})
    response = verb(record, 4, **settings)
    assert relative_error(response.value, true) < 0.04 and holds(response, true) and response.rms is None
    assert relative_error(jxr.linear_response(record, 4, lags=1).value, true) > 0.12


def test_debiased_is_right_if_either_fit_is():
    record, true = wells_and_truth()
    error = lambda m, s: relative_error(jxr.debiased_response(record, 4, lags=1, degree=m, score_degree=s).value, true)
    assert max(error(1, 7), error(7, 1)) < 0.04 and error(1, 1) > 0.12


def test_the_forms_coincide_on_one_dictionary():
    record = wells_and_truth()[0][:3000]
    score, koopman = (verb(record, 3, lags=1, degree=3).value for verb in (jxr.score_response, jxr.koopman_response))
    debiased = jxr.debiased_response(record, 3, lags=1, degree=3, score_degree=3).value
    np.testing.assert_allclose(debiased, score, atol=1e-8)
    np.testing.assert_allclose(koopman[1], score[1], atol=1e-8)
    linear = jxr.linear_response(record, 3, lags=2).value
    np.testing.assert_allclose(jxr.koopman_response(record, 3, lags=2, degree=1).value, linear, atol=1e-8)


def test_slopes_match_finite_differences():
    table = Lagged.of(jxr.Series(np.random.default_rng(0).standard_t(3, (3000, 2))), 2)
    basis, states = ladder(table)[-1], table.past(table.rows)
    nudged = [(basis.curved(states + step) - basis.curved(states - step)).sum(axis=0) for step in 1e-6 * np.eye(2, 4)]
    np.testing.assert_allclose(
        basis.curved_slopes(table, 7).sum(axis=0), np.transpose(nudged) / 2e-6, rtol=1e-5, atol=1e-3
    )


def test_koopman_bands_hold():
    true, covered = wells_and_truth()[1], []
    for seed in range(40):
        low, high = jxr.koopman_response(recursion(wells, 2, 1000, seed + 1, 0.5), 4).interval()
        covered.append(((low <= true) & (true <= high))[1:].mean())
    assert 0.91 < np.mean(covered) < 0.99


def test_a_curved_link_at_a_later_lag_is_found():
    record = np.random.default_rng(0).standard_normal((4000, 2))
    record[2:, 1] += 0.3 * record[:-2, 0] ** 3 - 0.9 * record[:-2, 0]  # no linear trace, so no mean response
    response = jxr.koopman_response(record, 3)
    assert "lags=2" in response.findings[-1] and holds(response, np.eye(2) * (np.arange(4) == 0)[:, None, None])


@pytest.mark.parametrize("verb", CURVED.values(), ids=CURVED)
def test_refusals(verb, pair):
    henon = recursion(lambda x: np.array([1 - 1.4 * x[0] ** 2 + x[1], 0.3 * x[0]]), 2, 1000, noise=1e-6)
    with pytest.raises(jxr.InputError, match="next to no noise"):
        verb(henon, 3)
    with pytest.raises(jxr.InputError, match="Lower degree or lags"):
        verb(pair, 3, lags=10, degree=5)


@every_verb
@pytest.mark.parametrize("curved", [False, True])
def test_units_and_order_do_not_matter(verb, pair, curved):
    record = wells_and_truth()[0][:2000] if curved else pair
    plain, scales = verb(record, 5), np.array([1e-8, 1e8])
    moved = verb(jxr.Series((record + 1e8) * scales, dt=1000.0), 5000)
    np.testing.assert_allclose(moved.value * scales / scales[:, None], plain.value, atol=1e-6)
    np.testing.assert_allclose(moved.se * scales / scales[:, None], plain.se, atol=1e-6)
    np.testing.assert_allclose(moved.lags, 1000 * plain.lags)
    np.testing.assert_allclose(verb(record[:, ::-1], 5).value[:, ::-1, ::-1], plain.value, atol=1e-6)
    np.testing.assert_allclose(verb(np.round(1e6 * record).astype(int), 5).value, plain.value, atol=1e-4)


@every_verb
def test_the_horizon_does_not_matter(verb, pair):
    short, long = verb(pair, 5), verb(pair, 20)
    np.testing.assert_allclose(long.value[:6], short.value, atol=1e-10)
    np.testing.assert_allclose(long.se[:6], short.se, atol=1e-10)
    assert holds(short, powers(PAIR, 5))


@every_verb
def test_no_window_crosses_the_end_of_a_trajectory(verb):
    runs = [autoregression([[0.9]], 8 + seed % 5, seed) for seed in range(200)]
    response = verb(runs, 3)
    assert response.value[1, 0, 0] == pytest.approx(0.9, abs=0.035)
    if verb is not VERBS["lasso"]:  # its folds follow the order
        np.testing.assert_allclose(verb(runs[::-1], 3, lags=1).value, verb(runs, 3, lags=1).value, atol=0.01)


@every_verb
def test_gaps_and_missing_codes_drop_only_their_windows(verb, pair):
    pair[100::200, 0], pair[150::200, 1] = np.nan, -999
    response = verb(pair, 3, lags=1)
    assert holds(response, powers(PAIR, 3)) and "1,959 rows" in " ".join(response.findings)
    timed = pd.DataFrame({"time": np.arange(2000), "x": pair[:, 0], "y": pair[:, 1]})
    np.testing.assert_allclose(verb(timed.dropna(), 3, lags=1).value, response.value, atol=1e-3)


@every_verb
def test_white_noise_has_no_response(verb):
    response = verb(np.random.default_rng(0).standard_normal((2000, 3)), 4)
    np.testing.assert_array_equal(response.value[0], np.eye(3))
    assert np.abs(response.value[1:]).max() < 0.08


@every_verb
def test_a_shared_trend_and_cycle_are_no_response(verb):
    time = np.arange(1200)[:, None]
    record = autoregression(0.5 * np.eye(2), 1200) + time / 100 + 3 * np.sin(2 * np.pi * time / 12 + [0, 1])
    assert holds(verb(record, 6), powers(0.5 * np.eye(2), 6))


@pytest.mark.parametrize("name", [*CURVED, "markov"])
def test_useless_columns_are_named_and_odd_names_kept(name, pair):
    frame = pd.DataFrame({"lambda": pair[:, 0], "=1+1": pair[:, 1], "flat": 1.0, "twin": pair[:, 0]})
    with pytest.warns(UserWarning, match="'flat' is constant|'twin' is a copy") as caught:
        response = VERBS[name](frame, 3)
    assert len(caught) == 2 and response.causes == ("lambda", "=1+1")
    with pytest.raises(jxr.InputError, match="Too few rows"):
        VERBS[name](np.random.default_rng(0).standard_normal((15, 8)), 3, lags=5)


@every_verb
def test_nothing_is_compiled(verb, caplog):
    with jax.log_compiles():
        verb(wells_and_truth()[0][:1237], 7)
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]
