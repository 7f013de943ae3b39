"""Solvers, noise and `simulate`."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

import jaxresp as jxr
from jaxresp.dynamics import Stream, increment, key_words
from jaxresp.dynamics._noise import threefry


def test_the_generator_is_threefry():
    key, counters = np.array([7, 9], np.uint32), np.arange(8, dtype=np.uint32)
    np.testing.assert_array_equal(
        np.concatenate(threefry(key, counters[:4], counters[4:])), threefry_2x32(key, counters)
    )
    assert key_words(None).tolist() == key_words(0).tolist() == key_words(jax.random.key(0)).tolist()


def test_draws_are_normal_and_independent():
    @jax.jit
    def draws():
        streams = (Stream.open(key_words(0, 1), purpose, 2, jnp.arange(40_000, dtype=jnp.uint32)) for purpose in (0, 1))
        return jnp.concatenate([stream.normal(time) for stream in streams for time in (0, 1)])

    values = np.asarray(draws())
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(np.vstack([values[:, 1:], values[:, :-1]])) - np.eye(16)).max() < 0.025


def test_cheap_increments_have_five_normal_moments():
    values = np.asarray(increment(jnp.arange(8, dtype=jnp.uint32) << 6, jnp.array(2)), float)
    np.testing.assert_allclose([np.mean(values**power) for power in range(1, 6)], [0, 1, 0, 3, 0], atol=1e-5)


@pytest.mark.parametrize("solver", [None, diffrax.Tsit5(), diffrax.Kvaerno3()], ids=str)
def test_an_ode_follows_its_solution(solver):
    system = jxr.ODE(lambda x: [x[1], -x[0]], [1, 0], dt=0.05, solver=solver)
    record = jxr.simulate(system, 5, every=0.5)
    assert (record.dt, len(record)) == (0.5, 11)
    np.testing.assert_allclose(record.values[:, 0], np.cos(0.5 * np.arange(11)), atol=2e-4)


@pytest.mark.parametrize(
    "solver", [None, diffrax.Euler(), diffrax.Heun(), diffrax.GeneralShARK()], ids=lambda s: type(s).__name__
)
def test_noise_is_read_as_ito_by_every_solver(solver):
    system = jxr.SDE(lambda x: -x, lambda x: 0.8 * x, [1.0], dt=0.01, solver=solver)
    ends = jxr.simulate(system, 1, every=1, trajectories=20_000).values[1::2, 0]
    assert ends.mean() == pytest.approx(np.exp(-1), abs=0.012)  # Stratonovich would give 0.51


def test_a_matrix_mixes_the_noise_and_the_catalogue_starts_stationary():
    mixing = np.array([[1.0, 0.0, 0.5], [1.0, 1.0, 0.0]])
    record = jxr.simulate(jxr.Map(lambda x: 0 * x, [0, 0], noise=mixing), 20_000)
    np.testing.assert_allclose(np.cov(record.values[1:].T), mixing @ mixing.T, atol=0.06)
    first_rows = jxr.simulate(jxr.systems.LinearTriplet(a=0.9), 1, trajectories=4000).values[::2]
    assert first_rows[:, 0].var() == pytest.approx(1 / (1 - 0.81), rel=0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jxr.SDE(lambda x: x[:1], 1, [0, 0], dt=0.1), r"drift must return the shape of x0, \(2,\)"),
        (lambda: jxr.SDE(lambda x: x, [1, 2, 3], [0, 0], dt=0.1), "diffusion must be"),
        (lambda: jxr.ODE(np.sin, [0, 0], dt=0.1), "jax.numpy"),
        (lambda: jxr.ODE(jnp.sin, [0, 0], dt=-1), "dt must be a positive"),
        (lambda: jxr.Map(jnp.sin, [0, np.nan]), "x0 must be finite"),
        (lambda: jxr.Map(jnp.sin, [0, 0], names=["a", "a"]), "named 'a'"),
        (lambda: jxr.simulate(jxr.Map(jnp.sin, [0]), 1e12), "GB"),
        (lambda: jxr.simulate(np.ones((5, 2)), 1), "Expected a system"),
    ],
)
def test_bad_systems_are_named(make, message):
    with pytest.raises(jxr.InputError, match=message):
        make()


def test_a_path_that_blows_up_is_named():
    with pytest.raises(jxr.NumericalError, match="'x0' is not finite at time 7"):
        jxr.simulate(jxr.Map(lambda x: x**2, [2.0]), 100)
