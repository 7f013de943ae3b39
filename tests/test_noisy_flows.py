"""Equations from short trajectories whose noise grows with the signal."""

import numpy as np
import pytest
import sympy
from known_records import autoregression
from scipy.integrate import solve_ivp

import jaxresp as jxr
from jaxresp.surrogates import SINDy, Symbolic
from jaxresp.surrogates._sensor_noise import variances_from_differences

x, y, z = sympy.symbols("x y z")
PREDATORS = {"x": {x: 1.84, x * y: -1.45}, "y": {y: -3, x * y: 1.62}}


def measured(field, start, noise, rows=170, seed=0):
    times = np.linspace(0, 10, rows)
    path = solve_ivp(lambda _, s: field(*s), (0, 10), start, t_eval=times, rtol=1e-9, atol=1e-11).y.T
    values = path * (1 + noise * np.random.default_rng(seed).standard_normal(path.shape))
    return jxr.Series(values, names=list("xyz")[: len(start)], dt=times[1])


def predators(noise, **settings):
    return measured(lambda x, y: [x * (1.84 - 1.45 * y), y * (1.62 * x - 3)], [8.3, 3.4], noise, **settings)


def assert_equations(model, expected, rel):
    assert model.kind == "flow"
    for name, terms in expected.items():
        assert dict(sympy.expand(model.equations().sympy()[name]).as_coefficients_dict()) == pytest.approx(
            terms, rel=rel
        )


@pytest.mark.parametrize(("noise", "rows", "tolerance"), [(0.01, 1000, 0.005), (0.05, 170, 0.03)])
def test_predators_keep_their_products(noise, rows, tolerance):
    assert_equations(SINDy.fit(predators(noise, rows=rows)), PREDATORS, tolerance)


def test_gaps_spikes_and_units():
    series = predators(0.02)
    values = series.values * [1e-6, 1e5]
    values[40:44], values[90, 0], values[120, 1] = np.nan, np.nan, 3 * values[:, 1].max()
    expected = {"x": {x: 1.84, x * y: -1.45e-5}, "y": {y: -3, x * y: 1.62e6}}
    assert_equations(SINDy.fit(series.replace(values=values), kind="flow"), expected, 0.03)


def test_draws_match_the_scatter_between_records():
    frames = [
        SINDy.fit(measured(lambda x: [0.8 * x - 0.01 * x**2], [5.0], 0.05, seed=seed), kind="flow", degree=2).to_frame()
        for seed in range(25)
    ]
    value, se = np.transpose(
        [frame.set_index("term").loc["x", ["coefficient", "se"]].astype(float) for frame in frames]
    )
    assert 0.6 < np.sqrt(np.mean((value - 0.8) ** 2) / np.mean(se**2)) < 1.4


def test_noise_that_grows_with_the_signal_is_told_from_noise_that_does_not():
    level, errors = 1 + 9 * np.sin(np.arange(2000) / 100) ** 2, np.random.default_rng(0).standard_normal(2000)
    truth = np.column_stack([0.03 * level, 0.2 + 0 * level])
    values = level[:, None] + truth * errors[:, None]
    np.testing.assert_allclose(variances_from_differences(values, values, np.arange(2000)) ** 0.5, truth, rtol=0.25)


def test_a_transient_that_ends_in_noise_is_a_flow():
    assert SINDy.fit(measured(lambda x: [3 - 1.5 * x], [0.3], 0.05), draws=0).kind == "flow"


@pytest.mark.parametrize(("memory", "sensors"), [(0.0, 0), (0.5, 0), (0.95, 0), (0.95, 2.0)])
def test_noise_in_the_dynamics_is_no_flow(memory, sensors):
    values = autoregression(memory, shape=(300, 2)) + sensors * np.random.default_rng(1).standard_normal((300, 2))
    assert SINDy.fit(values, draws=0).kind != "flow"


def test_a_saturation_is_found():
    found = jxr.equations(measured(lambda x: [0.3 - 1.9 * x / (1.5 + x)], [7.0], 0.01), generations=3)
    states = np.array([0.4, 2, 7, 12])
    rates = sympy.lambdify(x, found.model.equations().sympy()["x"])(states)
    np.testing.assert_allclose(rates, 0.3 - 1.9 * states / (1.5 + states), atol=0.03)
    assert found.fronts["x"].best.predict(states) == pytest.approx(rates)


def test_forms_that_fit_equally_are_named_and_spanned(tmp_path):
    """So near to its capacity, logistic growth is as good as a straight line."""
    found = jxr.equations(measured(lambda x: [1.8 * x - 0.11 * x**2], [11.0], 0.05), generations=3)
    assert [own.variables for own in found.findings if getattr(own, "code", "") == "several_forms"] == [("x",)]
    found.model.save(tmp_path / "model")
    model = jxr.load(tmp_path / "model")
    forms = [model.equations(), *(own for _, own in model.alternatives())]
    assert {frozenset(own.sympy()["x"].as_coefficients_dict()) for own in forms} >= {
        frozenset({x, x**2}),
        frozenset({x, sympy.S.One}),
    }
    # From a small population a push grows, which a straight line denies.
    response = jxr.response(model, model.dt, start=np.full((64, 1), 2.0), kick=0.01)
    assert response.draws[:, 1].min() < 1 < response.draws[:, 1].max()


def test_a_conserved_sum_keeps_all_its_equations():
    series = measured(lambda x, y, z: [-2 * x * y, 2 * x * y - 0.5 * y, 0.5 * y], [0.95, 0.05, 0.0], 0)
    expected = {"x": {x * y: -2}, "y": {x * y: 2, y: -0.5}, "z": {y: 0.5}}
    assert_equations(jxr.equations(series, generations=2).model, expected, 1e-3)


def test_a_graph_and_the_operators_bind_a_flow():
    series = measured(lambda x, y: [y, -2 * np.sin(x)], [2.5, 0.1], 0.02)
    model = Symbolic.fit(series, kind="flow", operators=["+", "*"], generations=2, draws=0)
    assert all(side.is_polynomial(x, y) for side in model.equations().sympy().values())
    model = Symbolic.fit(series, jxr.Graph.known("xy", [[0, 1], [0, 0]], 1), kind="flow", generations=2, draws=0)
    assert x not in model.equations().sympy()["y"].free_symbols
