"""`Series` from every kind of input, and its times, gaps, missing codes and limits."""

import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxresp as jxr
from jaxresp.series import check_response_size, screen, window_rows, windows

RUNS = np.random.default_rng(0).normal(size=(3, 20, 2))
FLAT = RUNS.reshape(-1, 2)
FRAME = pd.DataFrame(FLAT, columns=["x0", "x1"])
RUN = np.repeat([0, 1, 2], 20)
CUBE = xr.DataArray(RUNS, {"variable": ["x0", "x1"]}, ("trajectory", "time", "variable"))

ONE_RUN = {
    "array": FLAT,
    "rows": FLAT.tolist(),
    "list of vectors": list(FLAT),
    "jax": jnp.asarray(FLAT),
    "masked": np.ma.masked_array(FLAT),
    "record array": FRAME.to_records(index=False),
    "dict": FRAME.to_dict("list"),
    "frame": FRAME,
    "unnamed frame": pd.DataFrame(FLAT),
    "nullable": FRAME.astype("Float64"),
    "text": FRAME.astype(str),
    "dataset": FRAME.rename_axis("time").to_xarray(),
    "data array": xr.DataArray(FLAT.T, dims=("variable", "time")),
    "unnamed data array": xr.DataArray(FLAT),
    "series": jxr.Series(FLAT),
}
SEVERAL_RUNS = {
    "array": RUNS,
    "list": list(RUNS),
    "nested lists": RUNS.tolist(),
    "frames": [FRAME[:20], FRAME[20:40][["x1", "x0"]], FRAME[40:]],
    "series": [jxr.Series(run) for run in RUNS],
    "column": FRAME.assign(trajectory=np.array(["c", "a", "b"])[RUN]),
    "interleaved": FRAME.assign(trajectory=RUN).iloc[np.arange(60).reshape(3, 20).T.ravel()],
    "index": FRAME.set_axis(pd.MultiIndex.from_product([range(3), range(20)], names=["trial", "time"])),
    "data array": CUBE.transpose("variable", "trajectory", "time"),
    "trials": CUBE.rename(trajectory="trial"),
    "unnamed data array": xr.DataArray(RUNS),
    "dataset": CUBE.to_dataset("variable"),
    "to_frame": jxr.Series(RUNS).to_frame(),
    "pickled": pickle.loads(pickle.dumps(jxr.Series(RUNS))),
}


@pytest.mark.parametrize(
    ("data", "runs"),
    [pytest.param(data, 1, id=name) for name, data in ONE_RUN.items()]
    + [pytest.param(data, 3, id=f"runs: {name}") for name, data in SEVERAL_RUNS.items()],
)
def test_every_kind_of_input(data, runs):
    series = jxr.Series(data)
    assert (series.names, series.dt, series.values.dtype) == (("x0", "x1"), 1, np.float64)
    np.testing.assert_allclose(series.values, FLAT, rtol=1e-6)
    np.testing.assert_array_equal(series.trajectory, np.repeat(range(runs), 60 // runs))
    np.testing.assert_array_equal(series.tick, np.tile(range(60 // runs), runs))


def test_one_variable():
    for data in FLAT[:, 0], FRAME["x0"], xr.DataArray(FLAT[:, 0], dims="time"):
        assert jxr.Series(data).values.shape == (60, 1)
    assert np.bincount(jxr.Series([FLAT[:9, 0], FLAT[:20, 1]]).trajectory).tolist() == [9, 20]


def test_the_data_is_neither_changed_nor_shared():
    array = FLAT.copy()
    array[3, 0] = -999
    frame = pd.DataFrame(array, copy=True)
    records = jxr.Series(array), jxr.Series(frame)
    assert array[3, 0] == frame.iloc[3, 0] == -999
    array[0, 0] = frame.iloc[0, 0] = 7
    assert [series.values[0, 0] for series in records] == [FLAT[0, 0]] * 2


@pytest.mark.parametrize(
    ("index", "dt", "unit"),
    [
        (pd.period_range("2000", periods=60, freq="M"), 1, "month"),
        (pd.date_range("2000", periods=60, freq="YS"), 1, "year"),
        (pd.date_range("2000", periods=60, freq="30D"), 1, "30 days"),
        (pd.date_range("2021-03-01", periods=60, tz="Europe/Berlin"), 1, "day"),
        (pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Berlin"), 1, "hour"),
        (pd.to_timedelta(np.arange(60) * 4, "ms"), 0.004, "s"),
        (pd.Index(np.arange(60, dtype=np.float32) / 10), 0.1, ""),
        (pd.Index(1.7e12 + 20 * np.arange(60), name="time [ms]"), 20, "ms"),
        (pd.Index(pd.date_range("2000", periods=60).date), 1, "day"),
    ],
)
def test_steps(index, dt, unit):
    series = jxr.Series(FRAME.set_axis(index))
    assert (series.dt, series.unit, series.tick.tolist()) == (dt, unit, list(range(60)))


def timed(times):
    return jxr.Series(FRAME[: len(times)].assign(time=times))


def test_gaps():
    series = timed([0, 1, 2, 5, 6])
    assert (series.dt, window_rows(series, 1).tolist()) == (1, [1, 2, 4])
    assert "skip 2 of 7 rows" in series.findings[0]
    assert timed([0, 2, 4, 5, 7, 8, 11]).tick.tolist() == [0, 2, 4, 5, 7, 8, 11]
    assert window_rows(jxr.Series(FRAME[:6].drop(2)), 1).tolist() == [1, 3, 4]
    assert jxr.Series(series.to_frame()).tick.tolist() == series.tick.tolist()


def test_a_little_jitter_is_a_regular_grid():
    series = timed(0.5 * np.arange(60) + np.random.default_rng(0).uniform(-0.05, 0.05, 60))
    assert (series.dt, series.tick.tolist()) == (0.5, list(range(60)))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 1, 1, 2], "repeats in row 3"),
        ([0, 1, 3, 2], "falls in row 4"),
        ([0, 1, 2, 2.1, 3.1], "too uneven: row 4"),
        ([0, 1, np.nan, 3], "no usable time in row 3"),
    ],
)
def test_bad_times_name_the_row(times, message):
    with pytest.raises(jxr.InputError, match=message):
        timed(times)


def test_names_that_only_sound_like_time_stay_variables():
    names = ["T", "t", "min", "mm", "index", "day"]
    assert jxr.Series(pd.DataFrame(FLAT.reshape(20, 6), columns=names)).names == tuple(names)


def test_only_windows_that_touch_a_gap_are_dropped():
    values = FLAT[:12].copy()
    values[3, 0] = values[8, 1] = np.nan
    assert window_rows(jxr.Series(values), 2).tolist() == [2, 6, 7, 11]


def test_no_window_crosses_the_end_of_a_run():
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(200, 12, 1))
    runs[:, 0] /= np.sqrt(1 - 0.81)
    for row in range(1, 12):
        runs[:, row] += 0.9 * runs[:, row - 1]
    table = windows(jxr.Series([run[: rng.integers(8, 13)] for run in runs]), 1)
    assert np.linalg.lstsq(table.design, table.now)[0][1, 0] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("codes", [[-999], [-99.99], [-999, -99.99], [np.float32(-999.9)], [1e20], [9.96921e36]])
def test_missing_codes_are_found_and_the_link_survives(pair, codes):
    coded = np.random.default_rng(1).random(pair.shape) < 0.01
    pair[coded] = np.resize(codes, coded.sum())
    series = jxr.Series(pair)
    np.testing.assert_array_equal(np.isnan(series.values), coded)
    assert "read as missing" in series.findings[0]
    assert jxr.granger(series).linked[1, 0]


def test_a_code_near_the_values_is_found_where_none_is_negative():
    flow = np.random.default_rng(0).exponential(900, 500)
    flow[7] = -999
    assert np.flatnonzero(np.isnan(jxr.Series(flow).values)).tolist() == [7]


def test_ordinary_values_that_look_like_codes_stay():
    rng = np.random.default_rng(0)
    pressure, heater = rng.normal(1013, 6, 900).round().clip(999), rng.choice([0, 99], 900)
    counts = rng.normal(0, 400, 900).round().clip(-999, 999)
    assert not np.isnan(jxr.Series(np.column_stack([pressure, heater, counts])).values).any()
    assert jxr.Series([[0.0], [1], [-999]], missing=()).values[2] == -999


def test_useless_columns_are_named_and_left_out():
    frame = FRAME.assign(flat=2.0, copy=3 * FRAME.x0 + 1, total=FRAME.x0 + FRAME.x1, none=np.nan, once=0.0)
    frame.loc[5, ["x0", "once"]] = np.nan, 1
    series = screen(jxr.Series(frame))
    assert series.names == ("x0", "x1")
    assert [finding.split("'")[1] for finding in series.findings] == ["none", "flat", "once", "copy", "total"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty"),
        (pd.DataFrame(), "empty"),
        ("a.csv", "jaxresp.read"),
        (FLAT * 1j, "complex"),
        (FRAME * 1j, "complex"),
        ([[1, 2], [3]], "table of real numbers"),
        (np.zeros((2, 2, 2, 2, 2)), "shape"),
        ([FLAT, FLAT[:, :1]], "2 variables, and another 1"),
        (FRAME.set_axis(["a", "a"], axis=1), "named 'a'"),
        (FRAME.astype(object).replace(FLAT[4, 1], "oops"), "'x1'.*row 5"),
        (np.array([[1, np.inf]]), "'x1' is infinite in row 1"),
    ],
)
def test_bad_records(data, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.Series(data)


def test_limits_are_refused_with_the_memory_they_would_need():
    with pytest.raises(jxr.InputError, match=r"1,000,000,000 rows.* 96.0 GB of memory"):
        jxr.Series(np.broadcast_to(0.0, (10**9, 3)))
    with pytest.raises(jxr.InputError, match=r"5,000 variables.*GB of memory"):
        jxr.analyze(np.random.default_rng(0).normal(size=(20, 5000)))
    with pytest.raises(jxr.InputError, match=r"GB of memory.*100,000 steps"):
        check_response_size(10**9, 2)


@pytest.mark.parametrize("code", [-888, -6999, -9998, 8888, 65535, -1e10, 99999999])
def test_codes_by_their_look(code):
    values = FLAT.copy()
    values[[3, 9, 40], 0] = code
    assert np.flatnonzero(np.isnan(jxr.Series(values).values[:, 0])).tolist() == [3, 9, 40]


def test_a_code_that_piles_up_among_the_values():
    values = np.random.default_rng(0).normal(0, 600, 400).round()
    values[::20] = -999
    assert np.isnan(jxr.Series(values).values).sum() == 20
