"""Mediation, scenarios and counterfactuals, against closed forms and plain loops."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import jaxresp as jxr

NAMES = ["x", "m", "y"]
# x reaches y directly and through m, and y acts back on x.
CHAIN = np.array([[0.5, 0, 0.1], [0.6, 0.4, 0], [0.2, 0.5, 0.3]])
RATES = 2 * (CHAIN - np.eye(3))
FREE = np.diag([1.0, 0, 1])


def powers(matrix, last):
    return np.array([np.linalg.matrix_power(matrix, lag) for lag in range(last + 1)])


def linear_rows(noise, held=None):
    rows = noise.copy()
    for row in range(len(rows)):
        rows[row] += CHAIN @ rows[row - 1] if row else 0
        rows[row, 0] = rows[row, 0] if held is None or np.isnan(held[row]) else held[row]
    return rows


def bent(state, xp=np):
    x, m, y = state
    return xp.array([0.6 * x, 0.3 * m + xp.tanh(2 * x), 0.4 * y + 0.5 * x * m + 0.5 * m])


def within_the_step(noise, held=None):
    """x moves m, and m moves y, within one row. x also moves y a row later."""
    rows = noise.copy()
    for row in range(1, len(rows)):
        rows[row] += np.array([0.7, 0.5, 0.4]) * rows[row - 1] + [0, 0, 0.3 * rows[row - 1, 0]]
        rows[row, 1] = rows[row, 1] + 0.8 * rows[row, 0] if held is None else held
        rows[row, 2] += 0.6 * rows[row, 1]
    return rows


@functools.cache
def dated_study():
    """A linear record in units of its own, with a trend in y and a yearly cycle in x."""
    noise, month = np.random.default_rng(1).standard_normal((900, 3)), np.arange(912)
    baseline = np.column_stack([20 + 4 * np.sin(month * np.pi / 6), 0 * month, 0.02 * month])
    times = pd.date_range("1950-01", periods=900, freq="MS")
    frame = pd.DataFrame(linear_rows(noise) + baseline[:900], times, NAMES)
    return jxr.analyze(frame, horizon=8), frame, noise, baseline


def covered(scenario, truth, column="change"):
    frame, prefix = scenario.to_frame(0.999), "change_" * (column == "change")
    return (frame[f"{prefix}low"] - 1e-5 <= np.ravel(truth)) & (np.ravel(truth) <= frame[f"{prefix}high"] + 1e-5)


def test_mediation_in_a_flow_holds_the_variable_within_the_step():
    system = jxr.ODE(lambda x: RATES @ x, np.ones(3), dt=0.1, names=NAMES)
    response = jxr.response(system, 2, hold=["m"], start=np.ones((1, 3)))
    np.testing.assert_allclose(response.value, [expm(FREE @ RATES * lag) @ FREE for lag in response.lags], atol=1e-4)


def test_mediation_in_a_nonlinear_map_is_that_of_twin_paths():
    system = jxr.Map(functools.partial(bent, xp=jnp), np.zeros(3), noise=0.7, names=NAMES)
    generator, states = np.random.default_rng(0), np.zeros((3, 100_000))
    for _ in range(30):
        states = bent(states) + 0.7 * generator.standard_normal(states.shape)
    kicked, expected = states + np.array([[1e-5], [0], [0]]), []
    for _ in range(5):
        expected.append((kicked - states).mean(axis=1) / 1e-5)
        noise = 0.7 * generator.standard_normal(states.shape)
        states, kicked = bent(states) + noise, bent(kicked) + noise
        kicked[1] = states[1]
    response = jxr.response(system, 4, hold="m", causes=["x"], burn_in=30, estimator="tangent")
    np.testing.assert_allclose(response.value[..., 0], expected, atol=0.02)


def test_same_step_links_pass_on_a_held_value_and_no_kick():
    noise = np.random.default_rng(0).laplace(size=(4000, 3))
    analysis = jxr.analyze(jxr.Series(rows := within_the_step(noise), names=NAMES), horizon=3)
    direct = jxr.response(analysis.model, 3, hold=["m"])
    np.testing.assert_allclose(direct.value[:, 2, 0], [0, 0.3, 0.33, 0.279], atol=0.03)
    through = analysis.response - direct
    assert through.at(0, cause="x", effect="y") == pytest.approx(0.48, abs=0.05)
    assert through.se[1, 0, 0] < direct.se[1, 0, 0] / 2  # next to nothing comes back to x, under any draw
    by_engine = jxr.response(analysis.model, 3, hold=["m"], start=np.zeros((1, 3)))
    np.testing.assert_allclose(by_engine.value, direct.value, atol=1e-4)
    replay = analysis.counterfactual(hold={"m": 2.0})
    assert covered(replay, within_the_step(noise, 2.0) - rows)[30:].mean() > 0.97
    assert np.std((replay.value - within_the_step(noise, 2.0))[10:, 2]) < 0.05 * np.std(replay.change[:, 2])


def test_a_seasonal_fit_is_mediated_and_replayed_month_by_month():
    noise, times = np.random.default_rng(0).standard_normal((1200, 3)), pd.date_range("1900", periods=1200, freq="MS")
    gain = 0.8 * np.cos((times.month.to_numpy() - 1) * np.pi / 6)

    def rows(held=None):
        values = noise.copy()
        for row in range(1, len(values)):
            x, m, y = values[row - 1]
            values[row] += 0.5 * x, 0.3 * m + gain[row] * x, 0.3 * y + 0.6 * m + 0.3 * x
            values[row, 0] = values[row, 0] if held is None else held
        return values

    analysis = jxr.analyze(frame := pd.DataFrame(rows(), times, NAMES), horizon=3)
    for month, sign in ((12, 1), (6, -1)):
        through = analysis.responses[month] - jxr.response(analysis.model, 3, hold=["m"], at=month)
        assert through.at(2, cause="x", effect="y") == pytest.approx(0.48 * sign, abs=0.1)
    assert np.std((analysis.counterfactual(hold={"x": 1.0}).value - rows(1.0))[5:]) < 0.12
    scenario = jxr.intervene(analysis.model, 7, hold={"x": 1.0}, history=frame[:-1], samples=2000)  # from December
    assert scenario.value[[2, 7], 1] == pytest.approx([0.95, -1.1], abs=0.25)


def test_a_scenario_of_a_linear_equation_has_its_closed_form():
    system = jxr.SDE(lambda x: RATES @ x, 0.5, np.zeros(3), dt=0.02, names=NAMES)
    start, level = np.array([1.0, -1, 0.5]), np.linspace(1, 3, 11)
    scenario = jxr.intervene(system, 2, every=0.2, hold={"m": level}, force={"x": 0.7}, history=start[None])
    field = np.pad(FREE @ RATES, (0, 1))
    field[:2, 3], first = (0.7, 1), np.append(FREE @ expm(0.02 * RATES) @ start, 1) + [0, 1, 0, 0]  # noqa: RUF005
    expected = np.array([(expm(field * time) @ first)[:3] for time in scenario.time])
    assert covered(scenario, expected, "value").all()
    np.testing.assert_allclose(scenario.value, expected, atol=0.015)
    assert covered(scenario, expected - [expm(RATES * (time + 0.02)) @ start for time in scenario.time]).all()
    columns = ["time", "variable", "value", "low", "high", "change", "change_low", "change_high"]
    assert list(scenario.to_frame()) == columns


def test_a_flow_that_keeps_its_field_is_held_to_second_order():
    system, start = jxr.systems.Lorenz63(), np.array([[-5.9, -5.5, 24.6]])
    scenario = jxr.intervene(system, 0.5, hold={"y": 2.0}, force={"z": 3.0}, history=start)
    own = jxr.ODE(system.field, start[0], dt=system.dt, names=system.names)
    expected = jxr.intervene(own, 0.5, hold={"y": 2.0}, force={"z": 3.0}, history=start)
    np.testing.assert_allclose(scenario.value, expected.value, atol=0.01)
    np.testing.assert_allclose(
        expected.value[:, 0], 2 + (expected.value[0, 0] - 2) * np.exp(-10 * expected.time), 1e-3, 1e-4
    )


def test_a_large_push_to_a_nonlinear_fit_saturates():
    rows = np.random.default_rng(0).standard_normal((3000, 2))
    for row in range(1, len(rows)):
        rows[row, 1] = 0.4 * rows[row - 1, 1] + np.tanh(2 * rows[row - 1, 0]) + rows[row, 1] / 2
    model = jxr.analyze(rows, lags=1, inputs=["x0"]).model
    scenario = jxr.intervene(model, 10, hold={"x0": 2.0}, samples=4000)
    assert scenario.value[-1] == pytest.approx([2, np.tanh(4) / 0.6], abs=0.08)
    assert covered(scenario, np.column_stack([np.full(11, 2), np.tanh(4) / 0.6 * (1 - 0.4 ** np.arange(11))])).all()
    assert not scenario.findings
    assert [own.code for own in jxr.intervene(model, 10, hold={"x0": 9.0}, samples=4000).findings] == ["extrapolation"]


def test_a_forcing_of_a_linear_fit_is_the_sum_of_its_responses(pair):
    model, forcing = jxr.surrogates.VAR.fit(pair, inputs=["x0"], draws=60), np.sin(np.arange(16.0)).reshape(8, 2)
    scenario = jxr.intervene(model, 7, force={"x0": forcing[:, 0], "x1": forcing[:, 1]}, samples=64)
    value, low, high = jxr.response(model, 7).forced(forcing, level=0.95)
    np.testing.assert_allclose(scenario.change, value, atol=1e-4)
    np.testing.assert_allclose(
        scenario.to_xarray()["change_high"] - scenario.to_xarray()["change_low"], high - low, atol=1e-3
    )


def test_a_counterfactual_is_in_the_records_own_units(tmp_path):
    analysis, frame, noise, baseline = dated_study()
    held = np.where(np.arange(900) // 300 == 1, 22.0, np.nan)
    analysis.counterfactual(hold={"x": held}).save(tmp_path / "replay")
    replay, expected = jxr.load(tmp_path / "replay"), linear_rows(noise, held - baseline[:900, 0]) + baseline[:900]
    assert (replay.time == frame.index).all()
    np.testing.assert_allclose(replay.value[:300], frame[:300], atol=1e-9)
    assert covered(replay, expected, "value").mean() > 0.97
    assert np.std(replay.value - expected) < 0.1 * np.std(replay.change)
    np.testing.assert_allclose(analysis.counterfactual(hold={"x": frame["x"]}).change, 0, atol=1e-4)


def test_a_history_is_continued_with_its_trend_and_its_cycle(tmp_path):
    analysis, frame, noise, baseline = dated_study()
    analysis.model.save(tmp_path / "model")
    for end, history in ((900, frame), (900, analysis.series), (500, frame[490:500].to_numpy())):
        scenario = jxr.intervene(jxr.load(tmp_path / "model"), 11, history=history, samples=2000)
        expected = powers(CHAIN, 12)[1:] @ linear_rows(noise)[end - 1] + baseline[end : end + 12]
        np.testing.assert_allclose(scenario.value, expected, atol=0.6)
    with pytest.raises(jxr.InputError, match="must overlap that record"):
        jxr.intervene(analysis.model, 11, history=frame[:20] + 1)


def test_a_scenario_has_a_gradient():
    def final(level):
        system = jxr.Map(lambda x: CHAIN @ x, np.zeros(3), noise=0.1, names=NAMES)
        return jxr.intervene(system, 4, hold={"m": level}, samples=64).value[-1, 2]

    expected = powers(FREE @ CHAIN + np.diag([0, 1, 0]), 4)[-1, 2, 1]
    assert jax.jit(jax.grad(final))(1.0) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hold": {"w": 1}}, "hold names 'w'"),
        ({"hold": {"x": 1}, "force": {"x": 1}}, "both held and forced"),
        ({"force": {"x": np.ones(5)}}, "has 5 values.*each of 6 rows"),
        ({"force": {"x": [0, 0, np.nan, 0, 0, 0]}}, "not finite in row 3"),
        ({"hold": ["x"]}, "must map names to values"),
        ({"hold": {"x": "high"}}, "must be a number"),
        ({"history": pd.DataFrame({"x": [1.0, 2], "w": [2.0, 1]})}, "history lacks 'y', 'z'"),
        ({"at": 1}, "does not depend on time"),
    ],
)
def test_bad_interventions_are_refused(settings, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.intervene(jxr.systems.LinearTriplet(), 5, **settings)


def test_bad_holds_are_refused():
    with pytest.raises(jxr.InputError, match="hold names 'w'"):
        jxr.response(jxr.systems.LinearTriplet(), 5, hold=["w"])
    with pytest.raises(jxr.InputError, match=r"use jaxresp\.intervene"):
        jxr.response(jxr.systems.LinearTriplet(), 5, hold={"x": 1})
    with pytest.raises(jxr.InputError, match=r"has 3 values.*each of 900 rows"):
        dated_study()[0].counterfactual(hold={"x": [1, 2, 3]})
