import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.systems import LinearTriplet, Lorenz63

SKEW = 0.3
TENT = jxr.Map(lambda x: jnp.where(x < SKEW, x / SKEW, (1 - x) / (1 - SKEW)), [0.123])


@pytest.mark.parametrize("dt", [0.01, 0.004])
def test_lorenz_spectrum_is_the_same_at_any_step(dt):
    result = jxr.lyapunov(Lorenz63(dt=dt))
    np.testing.assert_allclose(result.exponents, [0.9056, 0, -14.572], atol=0.01)
    assert result.exponents.sum() == pytest.approx(-41 / 3, abs=1e-3)
    assert result.dimension == pytest.approx(2.062, abs=0.002)
    assert "per unit of time" in repr(result)


def test_finite_time_exponents_scatter_as_independent_steps_do():
    result = jxr.lyapunov(TENT, window=10)
    logs, shares = -np.log([SKEW, 1 - SKEW]), np.array([SKEW, 1 - SKEW])
    assert result.exponents[0] == pytest.approx(shares @ logs, abs=4 * result.se[0])
    assert result.finite_time.std() == pytest.approx(np.ptp(logs) * np.sqrt(shares.prod() / 10), rel=0.15)


def test_an_erased_direction_has_no_finite_exponent():
    result = jxr.lyapunov(jxr.Map(lambda x: jnp.array([0.5 * x[0], x[0]]), [1.0, 1.0], noise=1.0))
    assert result.exponents.tolist() == pytest.approx([np.log(0.5), -np.inf], abs=1e-4)


def test_an_unconverged_exponent_is_not_a_number(monkeypatch):
    monkeypatch.setattr("jaxresp.interventions._lyapunov.MOST_WORK", 1e7)
    with pytest.warns(UserWarning, match="did not converge"):
        result = jxr.lyapunov(TENT, tolerance=1e-6)
    assert np.isnan(result.exponents[0]) and "not converged" in repr(result)


def test_a_pendulum_is_not_chaotic():
    result = jxr.lyapunov(jxr.ODE(lambda x: [x[1], -jnp.sin(x[0])], [2.0, 0.0], dt=0.05), start=[[2.0, 0.0]])
    np.testing.assert_allclose(result.exponents, 0, atol=1e-3)


def test_generalised_exponents_match_closed_forms():
    orders = np.array([-1, 0, 1, 2, 3])
    result = jxr.generalized_lyapunov(TENT, orders, walkers=2048)
    truth = np.log(SKEW ** (1.0 - orders) + (1 - SKEW) ** (1.0 - orders))
    assert (np.abs(result.value - truth) <= 4 * result.se + 1e-3).all() and result.se.max() < 0.02
    brownian = jxr.SDE(lambda x: -0.1 * x, lambda x: 0.6 * x, [1.0], dt=0.01)
    result = jxr.generalized_lyapunov(brownian, [1, 3], walkers=1024)
    np.testing.assert_allclose(result.value, [-0.1, -0.3 + 3 * 0.36], atol=0.02)


def test_cloning_finds_the_saddle_of_lorenz_or_says_that_it_has_not():
    assert jxr.generalized_lyapunov(Lorenz63(), [2]).value[0] == pytest.approx((np.sqrt(1201) - 11) / 2, abs=0.5)
    with pytest.warns(UserWarning, match="did not converge"):
        assert np.isnan(jxr.generalized_lyapunov(Lorenz63(), [2], walkers=64).value[0])


def test_correlations_of_a_system_and_of_a_record(pair):
    result = jxr.correlation(LinearTriplet(), 2)
    assert result.value[1, 2, 1] == pytest.approx(2 / 7, abs=4 * result.se[1, 2, 1])  # though y does not drive z
    pair[100:110, 0] = np.nan
    record = jxr.correlation(pair * [1e-8, 1] + 5, 3)
    assert (np.abs(record.value[:, 0, 0] - 0.7 ** np.arange(4)) < 3 * record.se[:, 0, 0] + 1e-6).all()
    assert record.se[1, 0, 0] == pytest.approx(np.sqrt(0.51 / 2000), rel=0.4)


def test_covariant_vectors_are_carried_into_each_other_and_one_lies_along_the_flow(tmp_path):
    system = Lorenz63(dt=0.01)
    jxr.save(tmp_path / "vectors", jxr.lyapunov(system, vectors=True))
    result = jxr.load(tmp_path / "vectors")
    unit = lambda vectors: vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    step = lambda x: system.step(x, None)
    after, jacobians, field = jax.jit(jax.vmap(lambda x: (step(x), jax.jacfwd(step)(x), system.field(x))))(result.path)
    np.testing.assert_allclose(after[:-1], result.path[1:], atol=1e-3)
    np.testing.assert_allclose(unit(jacobians @ result.vectors)[:-1], result.vectors[1:], atol=1e-4)
    assert np.abs(np.cross(unit(field), result.vectors[..., 1])).max() < 3e-3
    rates = np.log(np.linalg.norm(jacobians @ result.vectors, axis=1)).mean(axis=0) / system.dt
    np.testing.assert_allclose(rates, result.exponents, atol=0.6)


def test_covariant_vectors_of_a_linear_map_are_its_eigenvectors_unless_their_rates_are_equal():
    matrix = np.array([[0.9, 1, 1], [0, 0.5, 0.3], [0, -0.3, 0.5]])
    result = jxr.lyapunov(jxr.Map(lambda x: matrix @ x, np.zeros(3), noise=1.0), vectors=5)
    np.testing.assert_allclose(abs(result.vectors[..., 0]), np.tile([1, 0, 0], (6, 1)), atol=1e-4)
    left = np.linalg.svd(matrix.T - 0.9 * np.eye(3))[2][-1]  # normal to the other two eigenvectors
    np.testing.assert_allclose(left @ result.vectors[..., 1:], 0, atol=1e-4)
    assert [finding.code for finding in result.findings] == ["equal exponents"]
