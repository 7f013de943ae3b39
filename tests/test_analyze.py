"""`analyze` gives the same answer however a record is written down."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxresp as jxr

MATRIX = np.array([[0.7, 0, 0], [0.4, 0.5, 0], [0, 0, 0.3]])
LINKS = (MATRIX != 0) & ~np.eye(3, dtype=bool)
SEEDS = st.integers(0, 1000)
few = settings(max_examples=5)


def runs(seed, count=1, rows=800, matrix=MATRIX):
    values = np.random.default_rng(seed).standard_normal((count, rows + 50, len(matrix)))
    for row in range(1, rows + 50):
        values[:, row] += values[:, row - 1] @ matrix.T
    return values[:, 50:]


def seasonal(seed):
    time = np.arange(800)[:, None]
    return runs(seed)[0] + time / 300 + 2 * np.sin(2 * np.pi * (time - np.arange(3)) / 12)


def assert_same(one, other, order=slice(None), scale=1):
    assert np.array_equal(one.graph.linked[order][:, order], other.graph.linked)
    np.testing.assert_allclose(one.graph.p_value[order][:, order], other.graph.p_value, atol=1e-3)
    expected = one.response.value[:, order][:, :, order]
    np.testing.assert_allclose(other.response.value / np.divide.outer(scale, scale), expected, atol=1e-3)


@few
@given(SEEDS, st.lists(st.integers(-8, 8), min_size=3, max_size=3), st.sampled_from([0, 1e8]))
def test_offsets_and_scales(seed, powers, offset):
    values, scale = seasonal(seed), 10.0 ** np.array(powers)
    assert_same(jxr.analyze(values, horizon=5), jxr.analyze((values + offset) * scale, horizon=5), scale=scale)


@few
@given(SEEDS, st.permutations(range(3)))
def test_the_order_of_columns(seed, order):
    values = seasonal(seed)
    assert_same(jxr.analyze(values, horizon=5), jxr.analyze(values[:, order], horizon=5), order)


@few
@given(SEEDS, st.permutations(range(6)))
def test_the_order_of_trajectories(seed, order):
    values = runs(seed, 6, 120) + 4 * np.exp(-(((np.arange(120)[:, None] - 40) / 8) ** 2))
    assert_same(jxr.analyze(values, horizon=5), jxr.analyze(values[order], horizon=5))


@few
@given(SEEDS)
def test_the_horizon_and_the_unit_of_time(seed):
    values = seasonal(seed)
    long, short = jxr.analyze(values, horizon=20), jxr.analyze(jxr.Series(values, dt=0.001), horizon=0.005)
    np.testing.assert_allclose(short.response.value, long.response.value[:6], atol=1e-6)
    np.testing.assert_allclose(short.graph.lag, long.graph.lag / 1000)


def test_the_settings_give_the_result_again():
    first = jxr.analyze(seasonal(0), adjust={"trend": 2}, inputs=["x0"])
    again = jxr.analyze(seasonal(0), **first.settings)
    assert np.array_equal(first.response.value, again.response.value)
    assert np.array_equal(first.graph.p_value, again.graph.p_value)


def test_a_spoilt_table_gives_the_clean_links():
    frame = pd.DataFrame(np.round(100 * seasonal(1)), columns=["E", "<b>", "=1+1"])
    rng = np.random.default_rng(0)
    frame = frame.mask(rng.random(frame.shape) < 0.01, -9999).mask(rng.random(frame.shape) < 0.02)
    analysis = jxr.analyze(frame.assign(off=0.0, copy=frame["E"]), inputs=["off"])
    assert np.array_equal(analysis.graph.linked, LINKS)
    assert sorted(finding.code for finding in analysis.findings) == [
        "cycle",
        "left_out",
        "left_out",
        "missing_code",
        "trend",
    ]
    assert {finding.variables for finding in analysis.findings if finding.code == "left_out"} == {("off",), ("copy",)}


def test_many_short_runs_keep_their_memory():
    analysis = jxr.analyze(runs(0, 200, 10, np.diag([0.9, 0.5])), horizon=2)
    assert analysis.response.value[1, 0, 0] == pytest.approx(0.9, abs=0.03)


def test_white_noise_has_no_links_and_no_response():
    analysis = jxr.analyze(runs(3, matrix=np.zeros((3, 3)))[0])
    assert not analysis.graph.linked.any()
    assert np.array_equal(analysis.response.value[0], np.eye(3))
    assert np.abs(analysis.response.value[1:]).max() < 0.12


def test_a_horizon_past_the_limit_is_refused(pair):
    with pytest.raises(jxr.InputError, match="GB of memory"):
        jxr.analyze(pair, horizon=1e9)


def test_the_walker_circulation(shared):
    analysis = jxr.analyze(jxr.read(shared / "data" / "climate" / "walker.csv"))
    (season,) = (finding for finding in analysis.findings if finding.code == "cycle")
    assert not any(finding.code == "shift" for finding in analysis.findings)  # the onset of an El Nino is none
    assert "wind_u10m" in season.variables
    assert "nino34" not in season.variables  # it is an anomaly already
    links = set(zip(*analysis.graph.links()[["cause", "effect"]].T.values, strict=True))
    assert ("wind_u10m", "nino34") in links
