"""`response` against closed forms and reference values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import norm

import jaxresp as jxr
from jaxresp.systems import LinearTriplet, Lorenz63, QuarticChain

DRIFT = np.array([[-1.0, 0.0], [2.0, -3.0]])
LINEAR = jxr.SDE(lambda x: DRIFT @ x, 1.0, [0.0, 0.0], dt=0.01, names=["x", "y"])
AR = jxr.Map(lambda x: 0.8 * x, [0.0], noise=0.6)  # of unit variance


def exact(lags):
    return np.array([expm(DRIFT * lag) for lag in lags])


def assert_within_errors(result, truth, rows=slice(None), slack=1e-4, own=0):
    deviations = (result.value[rows] - truth) / np.hypot(np.hypot(result.se[rows], own), slack)
    assert np.abs(deviations).max() < 4.5
    assert np.mean(deviations**2) < 3


def test_a_linear_map_responds_as_its_powers():
    matrix = np.array([[0.5, 0.1, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]])
    result = jxr.response(LinearTriplet(eps=0.1), 10)
    np.testing.assert_allclose(result.value, [np.linalg.matrix_power(matrix, lag) for lag in range(11)], atol=1e-6)
    np.testing.assert_allclose(result.rms, np.abs(result.value))
    assert result.at(2, cause="x", effect="z") == pytest.approx(0.5)
    assert list(result.to_frame()) == ["lag", "cause", "effect", "value", "se", "low", "high"]


@pytest.mark.parametrize(
    ("r", "x_to_z"),
    [
        (0, [0.01374, 0.02474, 0.02134, 0.00487]),
        (1, [0.01378, 0.02635, 0.02654, 0.00839]),
        (2.5, [0.01237, 0.02626, 0.03587, 0.02144]),
    ],
)
def test_quartic_chain_matches_its_spectral_solution(r, x_to_z):
    result = jxr.response(QuarticChain(r), 2, every=0.25, samples=20_000)
    assert_within_errors(result.select(causes=["x"], effects=["z"]), np.reshape(x_to_z, (4, 1, 1)), [1, 2, 4, 8], 1e-5)
    assert result.se[:, 2, 0].max() < 6e-4
    assert set(result.estimator) == {"tangent"}


def test_lorenz_is_not_swamped_by_heavy_tails():
    result = jxr.response(Lorenz63(), 2, every=0.25, samples=200_000)
    x_to_x, y_to_x, z_to_z = (
        [0.2488, 0.090, 0.132, -0.054],
        [0.6009, 0.484, 0.206, -0.022],
        [-0.237, -0.2497, -0.106, -0.268],
    )
    for (effect, cause), truth in {(0, 0): x_to_x, (0, 1): y_to_x, (2, 2): z_to_z}.items():
        rows = [1, 2, 4, 8]
        assert (np.abs(result.value[rows, effect, cause] - truth) < 4 * result.se[rows, effect, cause] + 0.003).all()
    assert result.se.max() < 0.025
    assert (result.estimator[1], result.estimator[-1]) == ("tangent", "central")
    assert_within_errors(result.select(causes=["x", "y"], effects=["z"]), 0)  # zero by symmetry
    np.testing.assert_allclose(result.rms[1, 2, :2], [1.37, 1.72], rtol=0.03)


@pytest.mark.parametrize("estimator", ["tangent", "reverse", "central", "one-sided", "path-kernel"])
def test_every_estimator_gives_the_linear_response(estimator):
    result = jxr.response(LINEAR, 1, every=0.25, samples=4096, estimator=estimator)
    assert_within_errors(result, exact(result.lags))
    assert result.estimator[-1] == estimator


def test_path_kernel_tames_noisy_chaos():
    system = jxr.SDE(Lorenz63().field, 2.0, [1.0, 1.0, 20.0], dt=0.005)
    run = lambda **how: jxr.response(system, 4, every=0.5, causes=["x2"], samples=32_768, **how)
    damped, kicked = run(estimator="path-kernel"), run(kick=1.0)
    assert_within_errors(damped, kicked.value, own=kicked.se, slack=0.005)
    assert damped.se.max() < 0.15


def test_reverse_mode_is_chosen_for_one_effect_of_many_causes():
    system = jxr.Map(lambda x: 0.9 * jnp.tanh(jnp.roll(x, 1)) + 0.2, np.zeros(10), noise=0.3)
    run = lambda **how: jxr.response(system, 3, observable=lambda x: {"first": x[0] ** 2}, samples=4096, **how)
    result, forward = run(), run(kick=0.01, key=1)
    assert result.estimator[0] == "reverse" and result.value[3, 0, 7] > 0.1
    assert_within_errors(result, forward.value, own=forward.se)


def test_a_pattern_responds_as_the_sum_of_its_parts():
    result = jxr.response(
        LINEAR, 1, every=0.25, samples=256, causes={"both": [2, -1], "y": [0, 1]}, estimator="tangent"
    )
    np.testing.assert_allclose(result.value, exact(result.lags) @ np.array([[2, 0], [-1, 1]]), atol=3e-4)
    assert result.causes == ("both", "y")


def test_a_tail_probability_responds_through_finite_kicks():
    result = jxr.response(AR, 3, observable=lambda x: {"tail": x[0] > 1}, samples=100_000)
    assert_within_errors(result, (norm.pdf(1) * 0.8 ** np.arange(4)).reshape(4, 1, 1))
    assert set(result.estimator) == {"central"}


def test_variance_and_conditional_responses():
    # From x, the next value has the variance 1 + x^2 / 4, and the mean x / 2.
    system = jxr.Map(lambda x: x / 2, [0.0], noise=lambda x: jnp.sqrt(1 + x**2 / 4))
    variance = jxr.response(system, 1, start=[[2.0]], statistic="variance", samples=40_000)
    assert_within_errors(variance, np.reshape([0, 1.0], (2, 1, 1)), slack=1e-3)
    assert 0 < variance.se[1, 0, 0] < 0.03
    positive = jxr.response(AR, 1, observable=lambda x: {"square": x[0] ** 2}, condition=lambda x: x[0] > 0)
    assert_within_errors(positive, 2 * np.sqrt(2 / np.pi) * np.reshape([1, 0.64], (2, 1, 1)))
    with pytest.raises(jxr.InputError, match="meet the condition"):
        jxr.response(AR, 1, observable=lambda x: {"square": x[0] ** 2}, condition=lambda x: x[0] > 100)


def test_forcings_and_frequencies_match_closed_forms():
    for every in (0.05, 1.0):
        result = jxr.response(LINEAR, 8, every=every, samples=256, estimator="tangent")
        held = np.linalg.solve(DRIFT, exact(result.lags) - np.eye(2))
        np.testing.assert_allclose(result.cumulative().value, held, atol=1e-3)
        pulse = np.outer(result.lags < 0.999, [1, 0])
        after = held[:, :, 0] - np.concatenate([0 * held[: round(1 / every)], held[: -round(1 / every)]])[:, :, 0]
        np.testing.assert_allclose(result.forced(pulse), after, atol=1e-3)
    spectrum = result.frequency([0, 0.3, 1])
    truth = np.linalg.inv(2j * np.pi * spectrum.frequencies[:, None, None] * np.eye(2) - DRIFT)
    np.testing.assert_allclose(spectrum.value, truth, atol=2e-3)
    with pytest.raises(jxr.InputError, match="horizon=9"):
        result.forced(np.ones((10, 2)))
    discrete = jxr.response(LinearTriplet(), 40).frequency([0.1]).value[0, 0, 0]
    assert discrete == pytest.approx(1 / (np.exp(0.2j * np.pi) - 0.5), abs=1e-5)


def test_errors_match_the_scatter_between_runs_and_merge():
    runs = [jxr.response(QuarticChain(dt=0.02), 1, every=0.5, samples=4096, key=key) for key in range(40)]
    ratio = np.std([run.value[1:] for run in runs], axis=0, ddof=1) / np.mean([run.se[1:] for run in runs], axis=0)
    assert 0.85 < ratio.mean() < 1.15
    merged = runs[0].merge(*runs[1:])
    np.testing.assert_allclose(merged.value, np.mean([run.value for run in runs], axis=0))
    assert merged.se[1:].mean() == pytest.approx(runs[0].se[1:].mean() / np.sqrt(40), rel=0.2)
    with pytest.raises(jxr.InputError, match="same key"):
        merged.merge(runs[3])
    with pytest.raises(jxr.InputError, match="different systems"):
        runs[0].merge(jxr.response(QuarticChain(2.4, dt=0.02), 1, every=0.5, samples=4096, key=99))


def test_origins_that_are_already_stationary_still_give_independent_starts():
    class Spread(jxr.AbstractSystem):
        origins, names, dt, noise_size = np.random.default_rng(0).standard_normal((64, 1)), ("x",), 1.0, 1

        def step(self, state, noise):
            return 0.998 * state + np.sqrt(1 - 0.998**2) * noise

    result = jxr.response(Spread(), 1, observable=lambda x: {"cube": x[0] ** 3}, samples=100_000)
    assert result.value[0, 0, 0] == pytest.approx(3, abs=4 * result.se[0, 0, 0]) and result.se.max() < 0.04


def test_tolerance_is_reached_with_about_the_samples_foretold():
    system, settings = QuarticChain(dt=0.02), {"every": 0.5}
    result = jxr.response(system, 1, tolerance=0.002, **settings)
    assert 0.001 < result.se.max() <= 0.002
    assert result.samples == pytest.approx(jxr.samples_needed(system, 1, 0.002, **settings), rel=0.6)
    with pytest.raises(jxr.InputError, match="takes about"):
        jxr.response(system, 1, tolerance=1e-7, **settings)
    with pytest.warns(UserWarning, match="not reached"):
        jxr.response(system, 1, tolerance=1e-7, samples=4096, **settings)


def test_a_tolerance_that_the_starts_forbid_ends_the_run():
    with pytest.warns(UserWarning, match="between the 3 starts"):
        jxr.response(AR, 1, observable=lambda x: {"square": x[0] ** 2}, start=[[0.0], [1.0], [2.0]], tolerance=0.01)


def test_a_large_offset_does_not_enlarge_the_kick():
    system = jxr.Map(lambda x: 300 + 0.1 * jnp.tanh((x - 300) / 0.1) / 2, [300.0], noise=0.1)
    result, centred = (jxr.response(system, 1), jxr.response(jxr.Map(lambda x: jnp.tanh(x) / 2, [0.0], noise=1.0), 1))
    assert_within_errors(result, centred.value, own=centred.se)
    assert result.kick[0] < 0.05


def test_a_longer_horizon_or_a_repeat_changes_nothing():
    short, long = (jxr.response(QuarticChain(dt=0.02), horizon, every=0.5, samples=4096) for horizon in (1, 1.5))
    np.testing.assert_allclose(short.value, long.value[:3], atol=1e-6)
    assert jxr.response(QuarticChain(dt=0.02), 1.4, every=0.5, samples=4096).value.tolist() == short.value.tolist()


def test_new_parameters_compile_nothing_and_changed_globals_are_seen():
    jxr.response(QuarticChain(dt=0.02), 1, every=0.5)
    compiles = []
    listener = lambda event, *_, **__: compiles.append(event) if "backend_compile" in event else None
    jax.monitoring.register_event_duration_secs_listener(listener)
    jxr.response(QuarticChain(1.7, dt=0.02), 1, every=0.5, samples=30_000, key=5)
    assert compiles == []
    rate = [0.5]
    system = jxr.Map(lambda x: rate[0] * x, [1.0])
    for rate[0] in (0.5, 0.25):
        assert jxr.response(system, 1, start=[[1.0]]).value[1, 0, 0] == rate[0]
    assert compiles
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kick": 0}, "other than zero"),
        ({"kick": 1e-9}, "lost to rounding"),
        ({"causes": ["w"]}, "'w', but the variables are 'x', 'y'"),
        ({"causes": {"flat": [0, 0]}}, "pattern 'flat'"),
        ({"every": 0.015}, "not a multiple"),
        ({"samples": 0}, "at least"),
        ({"start": np.ones((3, 5))}, r"shape \(n, 2\)"),
        ({"observable": lambda x: {"name": "x"}}, "dict of named"),
        ({"at": 1.0}, "does not depend on time"),
        ({"estimator": "best"}, "must be one of"),
        ({"key": 0.5}, "key must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.response(LINEAR, 1, **settings)


def test_failures_are_named():
    with pytest.raises(jxr.NumericalError, match=r"dt=0\.5 is too large"):
        jxr.response(QuarticChain(dt=0.5), 1)
    with pytest.raises(jxr.NumericalError, match="no stationary state"):
        jxr.response(jxr.Map(lambda x: x + 1, [0.0]), 1, observable=lambda x: {"square": x[0] ** 2})
    with pytest.raises(jxr.NumericalError, match="1 of 2 paths blew up"):
        jxr.response(jxr.Map(lambda x: x**2, [0.0]), 20, start=[[0.5], [2.0]], kick=0.01)
