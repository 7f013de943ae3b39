"""Phases, offsets, rare hops, coarse steps and rare jumps: right by default, or refused with the cause."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm

import jaxresp as jxr


class Well(eqx.Module):
    tilt: float = 0.0
    centre: float = 0.0

    def __call__(self, x):
        return (x - self.centre) - (x - self.centre) ** 3 + self.tilt


def fokker_planck(drift, noise, grid, time, periodic=False):
    """The stationary response of `dx = drift dt + noise dW`, by the Feynman-Kac formula on a grid."""
    h, slope = grid[1] - grid[0], (drift(grid + 1e-5) - drift(grid - 1e-5)) / 2e-5
    up, down = (noise**2 / 2 / h**2 * np.exp(way * drift(grid + way * h / 2) * h / noise**2) for way in (1, -1))
    if not periodic:
        up[-1] = down[0] = 0
    generator = np.roll(np.diag(up), 1, axis=1) + np.roll(np.diag(down), -1, axis=1) - np.diag(up + down)
    density = np.abs(np.linalg.svd(generator.T)[2][-1])
    return density @ expm(time * (generator + np.diag(slope))).sum(axis=1) / density.sum()


def assert_close(result, truth, most_se):
    assert result.value[-1, 0, 0] == pytest.approx(truth, abs=4 * result.se[-1, 0, 0] + 1e-5)
    assert result.se[-1, 0, 0] < most_se


@pytest.mark.parametrize("settings", [{}, {"burn_in": 2000}, {"estimator": "central", "burn_in": 2000}], ids=str)
def test_a_phase_that_winds_on(settings):
    system = jxr.SDE(lambda x: 0.5 - jnp.sin(x), 1.0, [0.0], dt=0.05)
    result = jxr.response(system, 3, every=1, samples=40_000, **settings)
    circle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    assert_close(result, fokker_planck(lambda x: 0.5 - np.sin(x), 1.0, circle, 3, periodic=True), 0.012)
    assert result.kick[0] < 0.2 and f"kick is {result.kick[0]:.3g}" in repr(result)


def test_exponents_and_records_of_diffusing_coordinates():
    particle = jxr.SDE(lambda s: [s[1], -2 * s[1]], [0.0, 1.0], [0.0, 0.0], dt=0.02)
    result = jxr.lyapunov(particle)
    assert result.exponents == pytest.approx([0, -2], abs=5e-3) and not result.findings
    assert_close(jxr.response(particle, 1, causes=["x1"]), (1 - np.exp(-2)) / 2, 1e-3)
    speeds = jxr.simulate(particle, 0.02, trajectories=2000, burn_in="auto").values[::2, 1]
    assert speeds.var() == pytest.approx(1 / 4, rel=0.15)
    for refused in (
        lambda: jxr.response(particle, 1, observable=lambda s: {"square": s[0] ** 2}),
        lambda: jxr.correlation(particle, 1),
    ):
        with pytest.raises(jxr.NumericalError, match="'x0' still drifts"):
            refused()


def test_a_slow_coordinate_is_not_taken_for_a_phase():
    system = jxr.Map(lambda x: x + 3e-4 * (1 - x), [0.0], noise=1e-3)
    assert_close(jxr.response(system, 1, observable=lambda x: {"square": x[0] ** 2}), 2 * (1 - 3e-4) ** 2, 0.01)


def test_a_coordinate_that_runs_away_ever_more_slowly_is_refused():
    with pytest.raises(jxr.NumericalError, match="no stationary state"):
        jxr.response(jxr.SDE(lambda x: 1 / (1 + x**2), 0.1, [1.0], dt=0.01), 1)


def test_rare_hops_give_the_stationary_answer_or_a_refusal():
    run = lambda well, noise, x0: jxr.response(jxr.SDE(well, noise, [x0], dt=0.02), 1, every=1)
    truth = fokker_planck(Well(0.05), 0.3, np.linspace(-1.7, 1.7, 300), 1)
    for x0 in (-1.0, 0.0, 1.0):
        assert_close(run(Well(0.05), 0.3, x0), truth, 0.004)
        with pytest.raises(jxr.NumericalError, match="depend on the initial state: 'x0'"):
            run(Well(0.05), 0.12, x0)
    assert_close(run(Well(0.0), 0.12, 1.0), fokker_planck(Well(0.0), 0.12, np.linspace(0.5, 1.4, 200), 1), 0.001)


def test_a_population_that_strong_noise_would_kill_is_not_refused():
    result = jxr.response(jxr.SDE(lambda x: x * (1 - x), lambda x: 0.3 * x, [1.0], dt=0.02), 1, every=1)
    assert 0.3 < result.value[1, 0, 0] < 0.5


@pytest.mark.parametrize("centre", [1e4, 1e8])
def test_an_offset_changes_nothing(centre):
    system = lambda centre: jxr.SDE(Well(0.0, centre), 0.7, [centre + 1], dt=0.02)
    plain, moved = (jxr.response(system(centre), 1, every=1) for centre in (0.0, centre))
    assert moved.value[1, 0, 0] == pytest.approx(plain.value[1, 0, 0], abs=1e-4)
    records = [jxr.simulate(system(centre), 1).values - centre for centre in (0.0, centre)]
    np.testing.assert_allclose(*records, atol=1e-4)
    assert not jax.config.read("jax_enable_x64")


def test_float64_neither_takes_nor_leaves_stale_constants():
    centre = np.array([1e6 + 0.3])
    step = lambda x: centre + jnp.tanh(x - centre) / 2
    before = jax.jit(step)(jnp.ones(1))
    assert jxr.simulate(jxr.Map(step, centre + 1), 30).values[-1, 0] == pytest.approx(centre[0], abs=1e-6, rel=0)
    assert jax.jit(jax.vmap(step))(jnp.ones((1, 1)))[0] == before


def test_a_model_that_needs_float64_and_cannot_have_it_is_refused():
    weights = jnp.ones((1, 1, 1), jnp.float32) / 2
    step = lambda x: 1e7 + jax.lax.conv((x - 1e7)[None, None], weights, (1,), "SAME")[0, 0]
    with pytest.raises(jxr.NumericalError, match="fails in float64"):
        jxr.response(jxr.Map(step, [1e7], noise=1.0), 1)


def test_chaos_that_rounding_would_end():
    logistic = jxr.Map(lambda x: 4 * x * (1 - x), [0.3])
    result = jxr.lyapunov(logistic)
    assert result.exponents[0] == pytest.approx(np.log(2), abs=4 * result.se[0])
    assert len(np.unique(jxr.simulate(logistic, 20_000).values[-10_000:])) == 10_000


def test_the_error_of_a_coarse_step_is_in_the_band():
    coarse = jxr.SDE(lambda x: -x, 1.0, [0.0], dt=0.5)
    result = jxr.response(coarse, 2)
    low = result.interval()[0]
    error = np.abs(result.value[:, 0, 0] - np.exp(-result.lags))
    assert (low[:, 0, 0] <= np.exp(-result.lags)).all() and (result.se[1:, 0, 0] < 2 * error[1:]).all()
    assert [finding.code for finding in result.findings] == ["coarse step"]
    assert result.merge(jxr.response(coarse, 2, key=1)).se[2, 0, 0] == pytest.approx(result.se[2, 0, 0], rel=0.01)
    assert result.cumulative().se[-1, 0, 0] > result.se[-1, 0, 0]
    exponent = jxr.lyapunov(coarse)
    assert 0.5 < abs(exponent.exponents[0] + 1) / exponent.se[0] < 2
    with pytest.warns(UserWarning, match="error of the step"):
        jxr.response(coarse, 2, tolerance=1e-3)
    wells = jxr.response(jxr.SDE(Well(), 0.7, [1.0], dt=0.2), 1, every=1, samples=400_000)
    assert_close(wells, fokker_planck(Well(), 0.7, np.linspace(-2.4, 2.4, 300), 1), 0.03)


def test_a_continuous_step_of_ones_own_keeps_its_rare_jumps():
    class Shots(jxr.AbstractSystem):
        names, dt, noise_size, origins, continuous = ("x",), 0.05, 1, np.zeros((1, 1)), True

        def step(self, state, noise):
            return 0.95 * state + (jax.scipy.stats.norm.cdf(noise) < 0.01)

    assert_close(jxr.response(Shots(), 0.05, observable=lambda x: {"square": x[0] ** 2}), 2 * 0.95 * 0.2, 0.02)


def test_counts_are_kicked_by_whole_numbers():
    def births_and_deaths(count, key):
        born, dying = jax.random.uniform(key, (2, 16))
        return count + (born[0] < 0.2) - ((dying < 0.2) & (jnp.arange(1, 17) <= count)).sum()

    result = jxr.response(jxr.Map(births_and_deaths, [3], keyed=True), 2)
    assert_close(result, 0.8**2, 0.01)
    assert result.kick[0] == 1 and result.estimator[-1] == "one-sided"


def test_a_hopeless_search_is_given_up_in_time(monkeypatch):
    monkeypatch.setattr("jaxresp.ensemble._patience.SECONDS", 0)
    with pytest.raises(jxr.NumericalError, match=r"no stationary state in (256|512) time"):
        jxr.response(jxr.Map(lambda x: x + 1, [0.0]), 1, observable=lambda x: {"square": x[0] ** 2})
    tent = jxr.Map(lambda x: jnp.where(x < 0.3, x / 0.3, (1 - x) / 0.7), [0.123])
    with pytest.warns(UserWarning, match="Over [0-9]{3} time units"):
        assert np.isnan(jxr.lyapunov(tent, tolerance=1e-7).exponents[0])
