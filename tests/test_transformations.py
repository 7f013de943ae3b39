"""`response` and `lyapunov` under `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.systems import LinearTriplet, QuarticChain


def test_jit_gives_the_plain_result_and_its_gradient_sees_the_stationary_state():
    run = lambda r: jxr.response(QuarticChain(r, dt=0.01), 1, every=1, causes=["x"], samples=100_000)

    def x_to_z(r):
        result = run(r)
        return result.value[1, 2, 0], result.status

    (value, status), slope = jax.jit(jax.value_and_grad(x_to_z, has_aux=True))(2.45)
    assert value == pytest.approx(run(2.45).value[1, 2, 0], rel=1e-4)
    assert status == jxr.Status.OK
    assert slope == pytest.approx((0.03587 - 0.03549) / 0.1, abs=6e-4)  # from the spectral solution


def test_a_sweep_reports_each_failure_in_its_status():
    square = lambda x: {"square": x[0] ** 2}
    run = lambda rate: jxr.response(
        jxr.Map(lambda x: rate * x + 1, [0.0], noise=1.0), 2, samples=2048, observable=square
    )
    results = jax.vmap(run)(jnp.array([0.5, 0.8, 1.5]))
    assert results.status.tolist() == [0, 0, jxr.Status.NOT_STATIONARY]
    truth = [[2 * rate**lag / (1 - rate) for lag in range(3)] for rate in (0.5, 0.8)]
    assert (np.abs(results.value[:2, :, 0, 0] - np.array(truth)) < 4 * results.se[:2, :, 0, 0]).all()


def test_a_linear_system_has_exact_gradients():
    assert jax.grad(lambda a: jxr.response(LinearTriplet(a), 3).value[3, 1, 0])(0.5) == pytest.approx(9 * 0.5**2)


def test_lyapunov_has_gradients():
    def exponent(rate):
        result = jxr.lyapunov(jxr.Map(lambda x: rate * x, [0.0], noise=1.0))
        return result.exponents[0], result.status

    (value, status), slope = jax.jit(jax.value_and_grad(exponent, has_aux=True))(0.5)
    assert (value, slope, status) == pytest.approx((np.log(0.5), 2, 0), abs=1e-4)


def test_every_verb_runs_in_float64():
    with jax.enable_x64(True):
        system = jxr.SDE(lambda x: 1e8 - x, 1.0, [1e8], dt=0.005)
        result = jxr.response(system, 5, samples=256, kick=0.01)
        assert result.lags[1] == 0.05
        np.testing.assert_allclose(result.value[:, 0, 0], np.exp(-result.lags), atol=1e-4)
        assert jxr.simulate(system, 100).values.std() == pytest.approx(0.5**0.5, rel=0.3)
        assert jxr.lyapunov(system).exponents[0] == pytest.approx(-1, abs=1e-4)
