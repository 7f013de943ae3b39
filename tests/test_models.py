"""Models that were not written for jaxresp, against closed forms and plain loops."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import models
from cases.models import CASES
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import jaxresp as jxr


def brute_force(step, first, push, burn_in, steps, paths):
    """The mean central response of `step(x, key)` after `steps`, and its standard error."""

    def run(x, key, count):
        return jax.lax.scan(lambda x, key: (step(x, key), None), x, jax.random.split(key, count))[0]

    def one(key):
        nudge, early, late = jax.random.split(key, 3)
        x = run(first(nudge) if callable(first) else first, early, burn_in)
        up, down = jax.vmap(lambda sign: run(x + sign * push, late, steps))(jnp.array([1.0, -1.0]))
        return (up - down).ravel() / (2 * jnp.abs(push).max())

    singles = jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(7), paths))
    return singles.mean(axis=0), singles.std(axis=0) / paths**0.5


def assert_agrees(result, truth, se=0.0, slack=1e-4):
    errors = np.hypot(np.hypot(result.se[-1, :, 0], np.asarray(se)), slack)
    assert (np.abs(result.value[-1, :, 0] - np.asarray(truth)) < 4.5 * errors).all()
    assert errors.max() < 0.05 * np.abs(np.asarray(truth)).max()


def test_kuramoto_sivashinsky():
    mode = np.cos(np.arange(32) * np.pi / 8)[None]
    result = jxr.response(CASES["Kuramoto-Sivashinsky"](), 2, every=2, causes={"mode": mode}, samples=2048)
    first = lambda key: models.WAVE + 0.3 * (noise := jax.random.normal(key, (1, 32))) - 0.3 * noise.mean()
    assert_agrees(result, *brute_force(lambda u, _: models.STEPPER(u), first, 0.02 * mode, 1500, 8, 1024))
    assert result.lags[-1] == 2 and result.to_xarray()["x"].shape == (2, 1, 32, 1)


def test_a_stochastic_field_keeps_its_shape():
    result = jxr.response(CASES["stochastic field"](), 0.5, every=0.5, samples=256)
    matrix = np.asarray(jax.jacfwd(models.field_drift)(jnp.zeros((4, 6)))).reshape(24, 24)
    truth, shaped = expm(0.5 * matrix).reshape(4, 6, 4, 6), result.to_xarray()
    assert shaped["x"].dims == ("lag", "x_0", "x_1", "cause_x_0", "cause_x_1")
    assert (np.abs(shaped["x"][-1] - truth) < 2 * shaped["x_se"][-1] + 2e-5).all() and result.se.max() < 5e-4


def test_kuramoto_oscillators():
    def heun(theta, key):
        shock, drift = 0.4 * 0.05**0.5 * jax.random.normal(key, (4,)), models.kuramoto(theta)
        return theta + 0.025 * (drift + models.kuramoto(theta + 0.05 * drift + shock)) + shock

    result = jxr.response(CASES["Kuramoto"](), 2, every=2, causes=["x0"])
    assert_agrees(result, *brute_force(heun, jnp.zeros(4), 0.02 * jnp.eye(4)[0], 600, 40, 8192))
    assert result.kick[0] < 0.4
    assert jxr.lyapunov(CASES["Kuramoto"](), count=1, duration=200).exponents[0] == pytest.approx(0, abs=2e-3)


def test_a_seasonal_oscillator_responds_by_the_time_of_the_kick():
    def propagator(time):
        rate = lambda t, x: [(0.15 * np.sin(np.pi * t / 6) - 0.1) * x[0] + 0.13 * x[1], -0.13 * x[0] - 0.05 * x[1]]
        return solve_ivp(rate, (time, time + 6), [1, 0], rtol=1e-9, atol=1e-12).y[:, -1]

    run = lambda **how: jxr.response(CASES["recharge"](), 6, every=6, causes=["T"], **how)
    for time in (0, 6, 3.1, -3):
        assert_agrees(run(at=time, samples=256), propagator(time))
    mean = np.mean([propagator(time) for time in np.arange(0, 12, 0.25)], axis=0)
    assert_agrees(run(), mean)
    assert_agrees(run(start={"T": 1.0, "h": 0.0}), mean)
    assert "at time 6" in repr(run(at=6, samples=256))


def test_mackey_glass():
    def heun(past, _):
        rate = lambda x, old: 0.2 * old / (1 + old**10) - 0.1 * x
        slope = rate(past[0], past[170])
        return jnp.concatenate([past[:1] + 0.05 * (slope + rate(past[0] + 0.1 * slope, past[169])), past[:-1]])

    system = CASES["Mackey-Glass"]()
    result = jxr.response(system, 30, every=30)
    path = jax.lax.scan(lambda past, _: (heun(past, None), past[0]), jnp.full(171, 1.2), length=300_000)[1]
    first = lambda key: jax.lax.dynamic_slice(path, (jax.random.randint(key, (), 10_000, 299_000),), (171,))[::-1]
    truth, se = brute_force(heun, first, 0.005 * jnp.eye(171)[0], 0, 300, 4096)
    assert_agrees(result, truth[:1], se[:1], slack=0.004)
    exponents = jxr.lyapunov(system, tolerance=0.02).exponents
    assert len(exponents) == 5 and exponents[:3] == pytest.approx([0.0052, 0, -0.04], abs=1e-3)


def test_robertson():
    with jax.enable_x64(True):
        both = jax.jit(lambda _, y: jnp.concatenate(jax.jvp(models.robertson, (y[:3],), (y[3:],))))
        truth = solve_ivp(both, (0, 10), [*models.ROBERTSON_START, 1, 0, 0], "Radau", rtol=1e-9, atol=1e-13).y[3:, -1]
    result = jxr.response(CASES["Robertson"](), 10, every=5, start=models.ROBERTSON_START, causes=["x0"])
    np.testing.assert_allclose(result.value[-1, :, 0], truth, rtol=1e-3)


def test_a_jump_process():
    result = jxr.response(CASES["jump process"](), 1, every=1, samples=50_000)
    assert_agrees(result, *brute_force(models.shot_noise, jnp.zeros(1), jnp.array([0.1]), 200, 20, 50_000))
    assert set(result.estimator) == {"central"}


def test_stuart_landau():
    system = CASES["Stuart-Landau"]()
    record = jxr.simulate(system, 3, every=1)
    assert record.names == ("z.re", "z.im")
    np.testing.assert_allclose(system.unflatten(record.values)[:, 0], (0.6 + 0.8j) * np.exp(1.5j * np.arange(4)), 1e-5)
    np.testing.assert_allclose(jxr.lyapunov(system).exponents, [0, -2], atol=1e-3)
    # A radial push dies away as exp(-2t), and leaves the phase behind by half as much as it has lost.
    result = jxr.response(system, 1, every=1, start=1 + 0j, causes={"out": 1 + 0j}, observable=lambda z: {"w": z})
    truth = (np.exp(-2) - 0.5j * (1 - np.exp(-2))) * np.exp(1.5j)
    assert result.effects == ("w.re", "w.im")
    np.testing.assert_allclose(result.value[1, :, 0], [truth.real, truth.imag], atol=1e-5)


def test_a_convolutional_emulator_and_the_gradient_of_its_biases():
    network, push = models.Emulator(jax.random.key(0)), jnp.eye(6)[2:3]
    step = lambda network: lambda u, key: network(u) + 0.5 * jax.random.normal(key, u.shape)
    run = lambda network, **how: jxr.response(
        jxr.Map(network, jnp.zeros((1, 6)), noise=0.5), 2, causes={"middle": push}, samples=20_000, **how
    )
    by_hand = lambda network: brute_force(step(network), jnp.zeros((1, 6)), 0.05 * push, 20, 2, 20_000)
    assert_agrees(run(network), *by_hand(network))
    slope = eqx.filter_jit(eqx.filter_grad(lambda network: run(network, burn_in=20).value[2, 2, 0]))(network)
    biases, found = network.layers[0].bias, slope.layers[0].bias
    along = found / jnp.linalg.norm(found)
    up, down = (eqx.tree_at(lambda net: net.layers[0].bias, network, biases + h * along) for h in (0.05, -0.05))
    assert float(jnp.linalg.norm(found)) == pytest.approx(float(by_hand(up)[0][2] - by_hand(down)[0][2]) / 0.1, rel=0.1)
