"""What `prepare` takes out, what it leaves in, and what it reports."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter

import jaxresp as jxr
from jaxresp.series import windows

TIME = np.arange(2000)[:, None]
LATE = TIME - [0, 2]  # a shared signal reaches the second variable later


def noise(seed, *shape, memory=0.6):
    return lfilter([1], [1, -memory], np.random.default_rng(seed).standard_normal((*shape, 2)), axis=-2)


def codes(series):
    return [finding.code for finding in series.findings]


def said(series, words):
    return any(words in finding for finding in series.findings)


SIGNALS = {
    "trend": LATE / 400,
    "smooth trend": np.exp(LATE / 300) / 20,
    "shift of level at time 700": 6.0 * (LATE >= 700),
    "shift of level at time 1200": 9.0 * (abs(TIME - [1000, 1000]) < 200),
    "cycle of period 12 ": 100 * np.sin(2 * np.pi * LATE / 12),
    "cycle of period 37.3": np.exp(2 * np.sin(2 * np.pi * LATE / 37.33)),
    "cycle of period 61.7": 6 * np.sign(np.sin(2 * np.pi * LATE / 61.73)),
    "cycle of period 80 ": 8 * (LATE % 80) / 80,
}


@pytest.mark.parametrize("words", SIGNALS)
def test_a_shared_signal_is_taken_out_and_fakes_no_link(words):
    anomalies = noise(1, 2000)
    series = jxr.prepare(anomalies + SIGNALS[words])
    assert said(series, words)
    assert np.nanstd(series.values - anomalies, axis=0).max() < 0.4
    assert jxr.granger(anomalies + SIGNALS[words], lags=2, adjust="none").linked.any()
    assert not jxr.granger(anomalies + SIGNALS[words], lags=2, fdr=0.01).linked.any()
    assert not jxr.discover(series, fdr=0.01).linked.any()


def test_a_true_link_and_its_size_survive(pair):
    series = jxr.prepare(pair + LATE / 400 + 3 * np.sin(2 * np.pi * LATE / 12) + 5 * (TIME > 1300))
    assert jxr.discover(series).linked.tolist() == [[False, False], [True, False]]
    response = jxr.linear_response(series, 1, lags=1, draws=0).value[1]
    np.testing.assert_allclose(response, jxr.linear_response(pair, 1, lags=1, draws=0).value[1], atol=0.01)


def test_the_regressors_hold_their_own_lags(pair):
    series = jxr.prepare(pair, adjust={"trend": 3, "cycles": [12.5], "shifts": [900]})
    table = windows(series, 4)
    lagged = series.regressors[table.rows - 4]
    np.testing.assert_allclose(table.known @ np.linalg.lstsq(table.known, lagged)[0], lagged, atol=1e-8)


@pytest.mark.parametrize(
    ("step", "period", "words"),
    [("MS", 12, "yearly"), ("D", 365.2425, "yearly"), ("D", 7, "weekly"), ("h", 24, "daily")],
)
def test_dates_give_the_calendar_cycles(step, period, words):
    values = noise(2, 2000) + np.sin(2 * np.pi * LATE / period)
    series = jxr.prepare(pd.DataFrame(values, pd.date_range("1900", periods=2000, freq=step)))
    assert len(series.findings) == 1
    assert said(series, words)


@pytest.mark.parametrize(("trials", "rows", "scatter"), [(5, 200, 0), (100, 20, 0), (30, 80, 0.4)])
def test_an_evoked_signal_is_taken_out(trials, rows, scatter):
    bump = 6 * np.exp(-(((LATE[:rows] / rows - 0.4) / 0.06) ** 2))
    anomalies = noise(3, trials, rows)
    series = jxr.prepare(anomalies + bump * np.random.default_rng(0).normal(1, scatter, (trials, 1, 1)))
    assert codes(series) == ["evoked", "evoked_strength"][: 1 + bool(scatter)]
    assert not jxr.discover(series, fdr=0.01).linked.any()


def test_each_long_run_has_its_own_level_trend_and_phase():
    anomalies = noise(4, 3, 500)
    signal = np.array([5 * run + (run - 1) * LATE[:500] / 100 + 2 * np.sin(LATE[:500] + 2 * run) for run in range(3)])
    assert (jxr.prepare(anomalies + signal).values - anomalies.reshape(-1, 2)).std() < 0.35


def test_unit_roots_are_named():
    values = noise(5, 1000)
    values[:, 1] = values[:, 1].cumsum()
    series = jxr.prepare(values)
    assert series.unit_roots == ("x1",)
    assert np.array_equal(series.values, values)


def flow(field, start, step):
    return odeint(lambda state, _: field(*state), start, step * np.arange(1700))[200:]


def double_well():
    path = [1.0]
    for kick in np.random.default_rng(0).normal(0, 0.5 * 0.1**0.5, 6000):
        path.append(path[-1] + 0.1 * (path[-1] - path[-1] ** 3) + kick)
    return np.array(path)[:, None]


OWN_DYNAMICS = {
    "lorenz": lambda: flow(lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), [1, 1, 20], 0.03),
    "rossler": lambda: flow(lambda x, y, z: (-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)), [1, 1, 0], 0.5),
    "limit cycle": lambda: flow(lambda x, v: (v, (1 - x * x) * v - x), [2, 0], 0.3),
    "limit cycle behind a sensor": lambda: OWN_DYNAMICS["limit cycle"]() + 0.05 * noise(0, 1500, memory=0),
    "resonance": lambda: lfilter([1], [1, -1.75, 0.98], noise(6, 2000, memory=0), axis=0),
    "double well": double_well,
    "short runs": lambda: noise(7, 200, 60, memory=0.9)[:, 50:],
}


@pytest.mark.parametrize("name", OWN_DYNAMICS)
def test_own_dynamics_stay(name):
    values = OWN_DYNAMICS[name]()
    series = jxr.prepare(values)
    assert np.array_equal(series.values, values.reshape(len(series), -1))
    assert (series.regressors.shape[1], series.unit_roots) == (0, ())


@pytest.mark.parametrize("inputs", [["x0"], []])
def test_a_sine_input_and_its_effect_stay(inputs):
    heat = np.round(50 + 50 * np.sin(TIME[:900, 0] / 15))
    values = np.column_stack([heat, lfilter([0, 0.02], [1, -0.9], heat - 50) + 0.1 * noise(8, 900)[:, 0]])
    assert jxr.prepare(values, inputs=inputs).regressors.shape[1] == 0


def test_the_heater_runs_stay(shared):
    for path in (shared / "data" / "responses" / "heater").glob("sin*.csv"):
        assert jxr.prepare(jxr.read(path), inputs=["Q1"]).regressors.shape[1] == 0


def test_a_forced_nonlinear_system_keeps_its_values():
    values = 0.5 * noise(9, 2000, memory=0)
    for row in range(1, 2000):
        values[row] += 1.5 * np.tanh(values[row - 1]) + np.sin(row * np.pi / 6)
    series = jxr.prepare(values)
    assert series.regressors.shape[1] >= 2
    assert np.array_equal(series.values, values)


def drifting():
    return np.vstack([noise(0, 1000, memory=0.8), noise(1, 1000, memory=0.2)])


CAUTIONS = {
    "short": lambda: noise(0, 200, memory=0.98),
    "synchronised": lambda: noise(0, 1000)[:, :1] + 0.05 * noise(1, 1000),
    "filtered": lambda: lfilter(np.ones(4), 1, noise(0, 1000), axis=0),
    "drift": drifting,
}


@pytest.mark.parametrize("code", CAUTIONS)
def test_what_cannot_be_repaired_is_reported(code):
    assert code in codes(jxr.prepare(CAUTIONS[code]()))


def test_a_clean_record_has_no_findings(pair):
    assert jxr.prepare(pair).findings == ()
    assert sum(bool(jxr.prepare(noise(seed, 500)).findings) for seed in range(40)) <= 3


def test_offsets_scales_and_orders_do_not_matter():
    values = noise(10, 4, 300) + np.arange(4)[:, None, None] * [3, 1] + 2 * np.sin(LATE[:300]) + LATE[:300] / 80
    plain, other = jxr.prepare(values), jxr.prepare((values * [1e-8, 1e8] + [1e-3, 1e14])[::-1, :, ::-1])
    restored = (other.values.reshape(4, 300, 2)[::-1, :, ::-1] - [1e-3, 1e14]) / [1e-8, 1e8]
    assert plain.regressors.shape == other.regressors.shape
    assert not np.allclose(plain.values, values.reshape(-1, 2))
    np.testing.assert_allclose(restored.reshape(-1, 2), plain.values, atol=1e-5)


def test_a_long_record_is_searched_by_a_sample():
    time = np.arange(150_000)[:, None]
    series = jxr.prepare(noise(11, 150_000) + 8 * (time >= 51_234) + np.sin(time * 2 * np.pi / 24))
    assert said(series, "time 51234")
    assert said(series, "period 24 ")


def test_each_step_can_be_overridden(pair):
    values = pair + LATE / 400 + 3 * np.sin(2 * np.pi * LATE / 12)
    assert np.array_equal(jxr.prepare(values, adjust="none").values, values)
    assert "cycle" not in codes(jxr.prepare(values, adjust={"cycles": False}))
    given = jxr.prepare(pair, adjust={"trend": 2, "cycles": [12, 30], "shifts": [500], "unit_roots": ["x0"]})
    assert given.findings == jxr.prepare(pair, adjust="trend=2; cycles=12,30; shifts=500; unit_roots=x0").findings
    assert (given.regressors.shape[1], given.unit_roots) == (7, ("x0",))
    assert jxr.prepare(given) is given
    with pytest.raises(jxr.InputError, match="already prepared"):
        jxr.prepare(given, adjust={"trend": 1})


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        ("trend", "must be 'auto'"),
        ({"season": 12}, "one of 'trend'"),
        ({"trend": 1.5}, "whole number"),
        ({"cycles": True}, "list of periods"),
        ({"cycles": 1}, "under two steps"),
        ({"shifts": ["soon"]}, "runs from"),
        ({"evoked": True}, "no repeated trials"),
        ({"unit_roots": "z"}, "names 'z'"),
    ],
)
def test_a_bad_adjust_is_refused(pair, adjust, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.prepare(pair, adjust=adjust)
