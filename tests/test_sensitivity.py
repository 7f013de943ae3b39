"""Stationary averages and their derivatives, parameters as causes, and optimal forcings."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.systems import LinearTriplet, Lorenz63


class Linear(eqx.Module):
    rate: float = 1.0
    forcing: float = 0.5

    def __call__(self, x):
        return self.forcing - self.rate * x


OU = jxr.SDE(Linear(), 0.5, [0.0], dt=0.02)
moments = lambda x: {"mean": x[0], "square": x[0] ** 2}
folding = lambda p: jxr.Map(lambda x: p[0] * jnp.sin(x) + p[1], [0.1], noise=p[2])
FOLDING = np.array([3.5, 0.3, 0.5])  # chaotic
GRID = np.linspace(-7, 7, 500)


def folding_density(p):
    kernel = np.exp(-((GRID[:, None] - p[0] * np.sin(GRID) - p[1]) ** 2) / (2 * p[2] ** 2))
    return np.linalg.matrix_power(kernel / kernel.sum(axis=0), 64)[:, 0]


def slopes(function, point):
    return np.array([function(point + h) - function(point - h) for h in 1e-4 * np.eye(len(point))]).T / 2e-4


def agrees(result, truth, most_se):
    return (abs(result.value - truth) < 4 * result.se).all() and result.se.max() < most_se


def test_a_linear_process_has_its_closed_form_to_a_tolerance(tmp_path):
    jxr.sensitivity(OU, moments, tolerance=0.002).save(tmp_path / "result")
    result = jxr.load(tmp_path / "result")
    assert agrees(result, [[-0.5, 1, 0], [-0.625, 1, 0.5]], 0.002) and result.estimator == "pathwise"
    np.testing.assert_allclose(result.average, [0.5, 0.375], atol=0.005)
    frame = result.to_frame()
    assert list(frame) == ["observable", "parameter", "value", "se", "low", "high"]
    assert frame["parameter"].tolist() == ["rate", "forcing", "diffusion"] * 2
    assert result.to_xarray()["value"].sel(observable="square", parameter="rate") == result.at("rate", "square")
    np.testing.assert_array_equal(result.plot().containers[1][0].get_ydata(), result.value[1])


def test_hops_between_wells_take_the_path_kernel():
    def mean(p):
        x = np.linspace(-3, 3, 2001)
        return np.average(x, weights=np.exp(2 * (p[0] * x + x**2 / 2 - x**4 / 4) / p[1] ** 2))

    wells = lambda p: jxr.SDE(lambda x: p["tilt"] + x - x**3, p["noise"], [1.0], dt=0.02)
    result = jxr.sensitivity(wells, lambda x: x[0], parameters={"tilt": 0.05, "noise": 0.6})
    assert result.estimator == "path-kernel" and result.parameters == ("noise", "tilt")
    assert agrees(result, slopes(mean, np.array([0.05, 0.6]))[::-1], 0.08)


def test_the_gradient_of_an_average_in_noisy_chaos_matches_the_transfer_operator():
    """With five numbers it takes reverse mode. The observable has a parameter of its own."""
    waves = lambda x, p: jnp.cos(x * np.arange(1, 6) / 4 + p[1])
    loss = lambda means: (means**2).sum()
    exact = lambda p: loss(folding_density(p) @ np.cos(GRID[:, None] * np.arange(1, 6) / 4 + p[1]))
    sampled = lambda p: loss(jxr.average(folding(p), lambda x: waves(x, p), samples=32768))
    value, gradient = jax.value_and_grad(sampled)(FOLDING)
    assert value == pytest.approx(exact(FOLDING), abs=0.01)
    np.testing.assert_allclose(gradient, slopes(exact, FOLDING), atol=0.025)  # 5 standard deviations


def test_an_average_works_under_jit_and_has_no_second_derivative():
    square = lambda rate: jxr.average(
        jxr.Map(lambda x: rate * x, [0.0], noise=1.0), lambda x: x[0] ** 2, estimator="pathwise", burn_in=60
    )
    assert jax.jit(jax.value_and_grad(square))(0.5) == pytest.approx((4 / 3, 16 / 9), rel=0.03)
    with pytest.raises(jxr.NumericalError, match="first derivatives only"):
        jax.grad(jax.grad(square))(0.5)


def test_lorenz_takes_differences_and_added_noise_owns_up_to_its_bias():
    system, height = Lorenz63(dt=0.01), lambda x: {"z": x[2]}
    result = jxr.sensitivity(system, height, parameters="r")
    assert result.estimator == "differences" and result.at("r") == pytest.approx(1.003, abs=0.015)
    assert not result.findings
    result = jxr.sensitivity(system, height, parameters=["r", "b"], estimator="added-noise", samples=2048)
    assert agrees(result, [[1.003, -1.65]], 0.6)
    with pytest.raises(jxr.NumericalError, match="no normal noise"):
        jxr.sensitivity(system, height, estimator="path-kernel")


def test_a_jump_in_the_observable_takes_differences():
    result = jxr.sensitivity(folding, lambda x: x[0] > 1, parameters=FOLDING, samples=8192)
    smooth = np.clip((GRID - 1) / (GRID[1] - GRID[0]) + 0.5, 0, 1)
    assert result.estimator == "differences" and not result.findings
    assert agrees(result, slopes(lambda p: folding_density(p) @ smooth, FOLDING), 0.02)


def test_an_average_that_is_not_smooth_is_said_to_be_so():
    result = jxr.sensitivity(lambda p: jxr.Map(lambda x: p["r"] * x * (1 - x), [0.3]), sum, parameters={"r": 3.7})
    assert [(finding.code, finding.variables) for finding in result.findings] == [("not smooth", ("r",))]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jxr.sensitivity(OU, moments, parameters=["mass"]), "no parameter 'mass'.*'rate', 'forcing'"),
        (lambda: jxr.sensitivity(OU, moments, parameters=["drift", "rate"]), "none twice"),
        (lambda: jxr.sensitivity(jxr.ODE(lambda x: -x, [1.0], dt=0.1), moments), "closure has no name"),
        (lambda: jxr.sensitivity(folding, moments), "the values that it takes"),
        (lambda: jxr.average(OU, None), "function of one state"),
        (lambda: jxr.average(jxr.Map(lambda t, x: x / 2 + t, [0.0], timed=True), moments), "period="),
        (lambda: jxr.response(OU, 1, causes=["mass"]), "variables are 'x0'.*parameters are 'rate'"),
        (lambda: jxr.lyapunov(OU, vectors=1e8), "GB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jxr.InputError, match=message):
        call()


def test_a_parameter_is_a_cause_whose_effect_builds_up():
    result = jxr.response(OU, 8, causes=["forcing", "x0", "diffusion"], observable=moments)
    built = result.cumulative()
    np.testing.assert_allclose(built.value[:, 0, :2].T, [1 - np.exp(-result.lags)] * 2, atol=1e-3)
    assert (abs(built.value[:, 1, 2] - (1 - np.exp(-2 * result.lags)) / 2) <= 4 * built.se[:, 1, 2]).all()
    np.testing.assert_allclose(result.frequency([0.2]).value[0, 0, :2], 1 / (1 + 0.4j * np.pi), atol=2e-3)
    np.testing.assert_allclose(result.forced([[0.1, 0, 0]] * 51)[-1, 0], 0.1 * (1 - np.exp(-1)), atol=1e-4)


def test_the_optimal_forcing_is_the_leading_singular_vector():
    pattern, gain = jxr.response(LinearTriplet(), 2).optimal_forcing(2, effects=["y"])
    row = jxr.response(LinearTriplet(), 2).value[2, 1]
    np.testing.assert_allclose(pattern * gain, row, atol=1e-6)
    matrix = np.random.default_rng(0).standard_normal((48, 48)) / 8
    result = jxr.optimal_forcing(jxr.Map(lambda x: matrix @ x, np.zeros(48)), 3, start=np.ones(48))
    _, gains, patterns = np.linalg.svd(matrix @ matrix @ matrix)
    assert (result.gain, abs(result.pattern @ patterns[0])) == pytest.approx((gains[0], 1), rel=1e-3)
