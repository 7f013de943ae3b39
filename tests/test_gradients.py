"""Gradients through kinks and jumps, traced settings, and `simulate` under transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxresp as jxr


def from_a_normal(level, function):
    """x0 is normal about `level`, and x1 is `function` of it one step later."""
    return jxr.Map(lambda s: jnp.array([level, function(s[0])]), [0.0, 0.0], noise=[1.0, 0.0])


def test_a_gradient_sees_paths_cross_a_kink():
    settings = {"causes": ["x0"], "samples": 100_000, "burn_in": 4, "estimator": "tangent"}
    run = lambda level: jxr.response(from_a_normal(level, jax.nn.relu), 1, **settings).value[1, 1, 0]
    value, slope = jax.jit(jax.value_and_grad(run))(0.5)
    assert (value, slope) == pytest.approx((norm.cdf(0.5), norm.pdf(0.5)), rel=0.03)


def test_a_gradient_sees_paths_cross_a_jump():
    def run(level, threshold):
        tail = lambda s: {"tail": s[0] > threshold, "step": s[1]}
        system = from_a_normal(level, lambda x: 1.0 * (x > 0))
        value = jxr.response(system, 1, causes=["x0"], observable=tail, samples=400_000, burn_in=4).value
        return jnp.array([value[0, 0, 0], value[1, 1, 0]])

    by_level, by_threshold = jax.jit(jax.jacrev(run, (0, 1)))(1.0, 2.0)
    np.testing.assert_allclose([by_level, by_threshold], norm.pdf(1) * np.array([[1, -1], [-1, 0]]), atol=0.025)


def test_the_gradient_of_an_exponent_needs_no_jit_and_sees_kinks():
    def exponent(level):
        step = lambda x: level + 1e-3 * jnp.where(x > 0, x, 0.1 * x)
        return jxr.lyapunov(jxr.Map(step, [0.0], noise=1.0), burn_in=4).exponents[0]

    assert jax.grad(exponent)(0.0) == pytest.approx(np.log(10) * norm.pdf(0), rel=0.05)


def test_patterns_kicks_and_times_may_be_traced():
    system = jxr.Map(lambda t, x: jnp.array([t * x[1] ** 3, 2 * x[0]]), [0.0, 0.0], timed=True)

    def run(pattern, kick, at):
        return jxr.response(system, 1, causes={"p": pattern}, kick=kick, at=at, start=[[0.0, 0.0]]).value[1, :, 0].sum()

    pattern, kicks, times = jnp.array([0.0, 2.0]), jnp.array([0.5, 1.0]), jnp.array([1.0, 3.0])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(run), (None, 0, 0)))(pattern, kicks, times)
    np.testing.assert_allclose(values, 8 * times * kicks**2, rtol=1e-5)
    np.testing.assert_allclose(slopes, [[2, 3], [2, 36]], rtol=1e-5)


def test_simulate_under_jit_vmap_and_grad():
    run = lambda rate, key=3, **how: jxr.simulate(
        jxr.SDE(lambda x: -rate * x, 0.5, [1.0], dt=0.01), 1, every=0.5, trajectories=2, key=key, **how
    )
    batch = jax.jit(jax.vmap(run))(jnp.array([1.0, -1e5]))
    assert batch.status.tolist() == [jxr.Status.OK, jxr.Status.BLEW_UP]
    record = jax.tree.map(lambda leaf: leaf[0], batch).to_series()
    np.testing.assert_allclose(record.values, run(1.0).values, atol=1e-5)
    assert (record.trajectory.tolist(), record.dt) == (batch.trajectory.tolist(), 0.5)
    gap = lambda rate, start: run(rate, start=start[None]).values[-1, 0] - run(rate, start=[[0.0]]).values[-1, 0]
    slopes = jax.jit(jax.grad(gap, (0, 1)))(1.0, jnp.array([2.0]))
    np.testing.assert_allclose(np.hstack(slopes), np.array([-2, 1]) / np.e, rtol=1e-3)


def test_a_trace_reports_that_float32_is_not_enough():
    run = lambda centre: jxr.response(
        jxr.Map(lambda x: centre + jnp.tanh(x - centre) / 2, [centre], noise=1.0), 1, samples=256, burn_in=8, kick=0.5
    )
    assert jax.jit(jax.vmap(run))(jnp.array([0.0, 1e6])).status.tolist() == [0, jxr.Status.IMPRECISE]


def test_a_response_has_a_gradient_in_chaos():
    height = lambda x: {"z": x[2] ** 2 / 2}  # its response to z at lag 0 is the mean of z
    settings = {"causes": ["z"], "observable": height, "samples": 65_536, "estimator": "tangent", "burn_in": 30}
    mean = lambda r: jxr.response(jxr.systems.Lorenz63(r=r, dt=0.02), 0.02, **settings).value[0, 0, 0]
    assert jax.jit(jax.grad(mean))(28.0) == pytest.approx(1.0, abs=0.1)


def test_an_exponent_has_a_gradient_in_chaos_with_its_error():
    """The map takes an angle on the unit circle to `3 * angle + bend * sin(angle)`."""

    def exponent(bend, key):
        def step(point):
            z = (point[0] + 1j * point[1]) ** 3 * jnp.exp(1j * bend * point[1])
            return jnp.stack([z.real, z.imag]) / jnp.sqrt(z.real**2 + z.imag**2)

        return {"largest": jxr.lyapunov(jxr.Map(step, [0.6, 0.8]), count=1, burn_in=40, key=key).exponents[0]}

    def by_transfer_operator(bend):
        angles, modes = np.linspace(0, 2 * np.pi, 512, endpoint=False), np.arange(-24, 25)
        waves = lambda angles: np.exp(1j * np.outer(modes, angles))
        values, vectors = np.linalg.eig(waves(-3 * angles - bend * np.sin(angles)) @ waves(angles).T / 512)
        density = vectors[:, np.argmax(abs(values))] @ waves(angles)
        return np.average(np.log(3 + bend * np.cos(angles)), weights=density).real

    result = jxr.gradient(exponent, 1.0, repeats=8)
    truth = (by_transfer_operator(1.001) - by_transfer_operator(0.999)) / 0.002
    assert (result.observables, result.parameters) == (("largest",), ("parameter",))
    assert abs(result.value[0, 0] - truth) < 5 * result.se[0, 0] + 0.03 * abs(truth) < 0.2 * abs(truth)
