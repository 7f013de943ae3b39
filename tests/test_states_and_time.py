"""Pytrees, grids and complex states; time, keys, delays and adaptive solvers."""

import math
from typing import NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr


class Pair(NamedTuple):
    level: float
    grid: np.ndarray


X0 = {"wave": np.array([1 + 2j, 3j]), "pair": Pair(1.0, np.arange(6.0).reshape(2, 3))}
HALVING = jxr.Map(lambda state: jax.tree.map(lambda leaf: leaf / 2, state), X0)


@pytest.mark.parametrize(
    ("x0", "names"),
    [
        (2.0, ("x0",)),
        ((1, 2), ("x0", "x1")),
        ([1j], ("x0.re", "x0.im")),
        ([[1, 2]], ("x[0,0]", "x[0,1]")),
        ((np.ones(2), 1.0), ("x0[0]", "x0[1]", "x1")),
        ({"v": [1, 2], "q": 1j}, ("q.re", "q.im", "v[0]", "v[1]")),
    ],
    ids=str,
)
def test_variables_are_named_after_the_state(x0, names):
    assert jxr.Map(lambda x: x, x0).names == names


def test_a_pytree_keeps_its_structure_throughout():
    last = HALVING.unflatten(jxr.simulate(HALVING, 1).values[-1])
    np.testing.assert_allclose(last["wave"], X0["wave"] / 2)
    np.testing.assert_allclose(last["pair"].grid, X0["pair"].grid / 2)
    pattern = {"wave": [0, 1j], "pair": Pair(0.0, np.ones((2, 3)))}
    observable = lambda state: {
        "twice": 2 * state["pair"].grid,
        "waves": state["wave"] ** 2,
        "one": state["pair"].level,
    }
    result = jxr.response(HALVING, 1, causes={"both": pattern}, start=X0, observable=observable)
    shaped = result.to_xarray().sel(lag=1, cause="both")
    np.testing.assert_allclose(shaped["twice"], np.ones((2, 3)))
    np.testing.assert_allclose(shaped["waves"], [[0, 0], [-1.5, 0]])
    assert shaped["waves"].dims == ("waves_0", "part") and result.select(effects=["twice"]).value.shape == (2, 6, 1)
    assert len(result.to_frame()) == 2 * 11
    many = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), X0)
    for starts in (many, [X0, X0]):
        assert jxr.simulate(HALVING, 1, start=starts, trajectories=2).values.shape == (4, 11)
    assert jxr.response(HALVING, 1, causes=["wave"], start=X0).causes[-1] == "wave[1].im"


def test_noise_takes_the_structure_of_the_state():
    x0, still = {"a": np.zeros(2), "z": 0j}, lambda state: jax.tree.map(jnp.zeros_like, state)
    covariance = lambda noise: np.cov(jxr.simulate(jxr.Map(still, x0, noise=noise), 20_000).values[1:].T)
    np.testing.assert_allclose(covariance({"a": [1, 0], "z": 0.5}), np.diag([1, 0, 0.25, 0.25]), atol=0.04)
    shared = np.array([1, -1, 0, 0.5])
    np.testing.assert_allclose(covariance({"a": [[1], [-1]], "z": [0.5j]}), np.outer(shared, shared), atol=0.04)


def test_a_module_may_branch_on_its_floats():
    class Damped(eqx.Module):
        rate: float

        def __call__(self, x):
            return x * math.exp(-self.rate) if self.rate > 0 else x

    for rate in (0.5, 1.0):
        assert jxr.simulate(jxr.Map(Damped(rate), [1.0]), 1).values[1, 0] == pytest.approx(math.exp(-rate))


def test_time_stays_exact_over_a_long_run():
    for period, dt in [(2.0, 0.01), (2 * np.pi, 0.01)]:
        system = jxr.ODE(lambda t, x, w=2 * np.pi / period: w * jnp.cos(w * t), [2.0], dt=dt, timed=True, period=period)
        record = jxr.simulate(system, 2000, every=100.1)
        np.testing.assert_allclose(
            record.values[:, 0], 2 + np.sin(2 * np.pi / period * 100.1 * np.arange(20)), atol=4e-3
        )
    assert jxr.lyapunov(
        jxr.ODE(lambda t, x: (jnp.sin(t) - 1) * x, [1.0], dt=0.05, timed=True, period=2 * np.pi)
    ).exponents == pytest.approx([-1], abs=5e-3)


def test_the_stationary_state_follows_the_season():
    table = jnp.arange(4.0)
    system = jxr.Map(lambda t, x: x / 2 + table[t.astype(int) % 4], [0.0], noise=0.1, timed=True, period=4)
    means = [sum(0.5**back * ((time - 1 - back) % 4) for back in range(40)) for time in range(4)]
    run = lambda at: jxr.response(system, 1, observable=lambda x: {"half square": x[0] ** 2 / 2}, at=at).value[0, 0, 0]
    np.testing.assert_allclose([run(0), run(1), run(6)], means[:3], atol=0.01)
    assert run(None) == pytest.approx(np.mean(means), abs=0.02)
    np.testing.assert_allclose(jxr.simulate(system, 3, burn_in="auto").values[:, 0], means, atol=0.5)


def test_without_a_period_paths_begin_at_time_zero():
    field, square = lambda t, x: -t * x, lambda x: {"half square": x[0] ** 2 / 2}
    for system in (jxr.ODE(field, [1.0], dt=0.01, timed=True), jxr.SDE(field, 0.1, [1.0], dt=0.01, timed=True)):
        result = jxr.response(system, 1, every=1, at=1, observable=square)
        np.testing.assert_allclose(result.value[:, 0, 0], np.exp([-0.5, -3.5]), rtol=0.01)
    assert jxr.response(system, 1, every=1, samples=64).value[1, 0, 0] == pytest.approx(np.exp(-0.5), abs=1e-4)


def test_a_keyed_step_draws_fresh_noise_that_kicked_paths_share():
    system = jxr.Map(lambda x, key: x / 2 + jax.random.laplace(key, (2,)), [0.0, 0.0], keyed=True, dt=0.5)
    rows = jxr.simulate(system, 10_000).values
    shocks = rows[1:] - rows[:-1] / 2
    np.testing.assert_allclose(np.cov(np.hstack([shocks[1:], shocks[:-1]]).T), 2 * np.eye(4), atol=0.15)
    assert jxr.response(system, 1, kick=0.1, samples=256).value[:, 0, 0] == pytest.approx([1, 0.5, 0.25], abs=1e-5)


@pytest.mark.parametrize(("dt", "tolerance"), [(0.1, 1e-5), (0.03, 2e-4)])
def test_a_delay_equation_follows_the_method_of_steps(dt, tolerance):
    system = jxr.DDE(lambda x, past: -0.8 * past[0], [1.0], delays=[1.0], dt=dt)
    series = lambda time, shift: sum(
        (-0.8) ** k * np.maximum(time - k + shift, 0) ** k / math.factorial(k) for k in range(6)
    )
    result = jxr.response(system, 3.6, start=[[1.0]])
    np.testing.assert_allclose(result.value[:, 0, 0], series(result.lags, 0), atol=tolerance)
    np.testing.assert_allclose(jxr.simulate(system, 3.6).values[:, 0], series(result.lags, 1), atol=tolerance)


def test_a_delayed_pytree_has_a_past_for_each_delay():
    field = lambda t, x, past: {"a": past[1]["b"], "b": t + 0 * past[0]["a"]}
    record = jxr.simulate(jxr.DDE(field, {"a": 0, "b": 0}, delays=[0.5, 1], dt=0.1, timed=True), 3)
    np.testing.assert_allclose(record.values[-1], [2**3 / 6, 4.5], rtol=1e-5)


def test_adaptive_steps_serve_tangents_at_a_fixed_point_and_gradients():
    run = lambda rate: jxr.response(jxr.ODE(lambda x: -rate * x, [0.0], dt=1, rtol=1e-5), 1, start=[[0.0]]).value[
        1, 0, 0
    ]
    assert run(6.0) == pytest.approx(np.exp(-6), rel=1e-3)
    end = lambda rate: jxr.simulate(jxr.ODE(lambda x: -rate * x, [1.0], dt=1, rtol=1e-5), 2).values[-1, 0]
    assert jax.jit(jax.grad(end))(1.5) == pytest.approx(-2 * np.exp(-3), rel=1e-3)


def test_half_steps_have_the_noise_of_a_whole_one():
    system = jxr.SDE(lambda x: 0 * x, 1.0, [0.0], dt=0.5, solver=diffrax.HalfSolver(diffrax.Euler()))
    assert jxr.simulate(system, 1, every=1, trajectories=8000).values[1::2].var() == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jxr.ODE(lambda x: 1j * x, [1.0], dt=0.1), "Make x0 complex"),
        (lambda: jxr.Map(lambda s: {"b": s["a"]}, {"a": 1.0}), "structure of x0"),
        (lambda: jxr.Map(lambda s: s.T, np.ones((2, 3))), r"shape of x0, \(2, 3\)"),
        (lambda: jxr.ODE(lambda t, x: x, [1.0], dt=0.1), "needs timed=True"),
        (lambda: jxr.Map(lambda x: x, [1.0], period=3), "timed=True"),
        (lambda: jxr.ODE(lambda t, x: jnp.sin(t) * x, [0.0], dt=0.1, timed=True, period=5), "do not have period=5"),
        (lambda: jxr.Map(lambda x, key: x, [1.0], keyed=True, noise=1), "its own noise"),
        (lambda: jxr.DDE(lambda x, past: x, [1.0], delays=[0.05], dt=0.1), "shorter than the step"),
        (lambda: jxr.DDE(lambda x, past: x, [1.0], delays=[], dt=0.1), "one or more"),
        (lambda: jxr.ODE(jnp.sin, [1.0], dt=0.1, solver=diffrax.Euler(), rtol=1e-3), "no error estimate"),
        (lambda: jxr.ODE(jnp.sin, [1.0], dt=0.1, solver=diffrax.ShARK()), "with noise"),
        (lambda: jxr.SDE(jnp.sin, 1, [1.0], dt=0.1, solver=diffrax.ALIGN()), "Langevin"),
        (lambda: jxr.simulate(HALVING, 1, start={"wave": [1, 2]}), "start must be states like x0"),
        (lambda: jxr.response(jxr.Map(jnp.sin, [1.0]), 1, start=[[1j]]), "real where it is"),
        (lambda: jxr.response(jxr.Map(lambda t, x: x, [1.0], timed=True), 1, at=-1), "begin at time 0"),
        (lambda: jxr.response(jxr.Map(lambda t, x: x, [1.0], timed=True), 1, at=[1, 2]), "one finite time"),
    ],
)
def test_bad_models_are_named(make, message):
    with pytest.raises(jxr.InputError, match=message):
        make()
