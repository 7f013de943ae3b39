"""Other formats than text, several files at once, and published files."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxresp as jxr

FRAME = pd.DataFrame(
    np.random.default_rng(0).normal(size=(36, 3)).round(4),
    index=pd.date_range("2000-01-01", periods=36, freq="MS", name="time"),
    columns=["a", "b", "c"],
)
# netCDF4's own wheels warn of their build against NumPy, and of their use of it.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed", "ignore::DeprecationWarning:xarray")


def assert_same(series, frame=FRAME):
    assert series.names == tuple(frame.columns)
    np.testing.assert_allclose(series.values, frame, rtol=1e-14)
    np.testing.assert_array_equal(series.time, frame.index)


def test_workbook_with_titles_and_other_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Three gauges"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Monthly means, 2000 to 2002"
        book.sheets["Data"]["B43"] = "Source: the office"
        FRAME[["b"]].to_excel(book, sheet_name="One")
    series = jxr.read(tmp_path / "book.xlsx")
    assert_same(series)
    assert "'Data' was read" in series.findings[0]
    assert_same(jxr.read(tmp_path / "book.xlsx", sheet="One"), FRAME[["b"]])
    with pytest.raises(jxr.InputError, match="the sheets are 'Notes', 'Data', 'One'"):
        jxr.read(tmp_path / "book.xlsx", sheet="Two")


def test_parquet_and_npy(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    assert_same(jxr.read(tmp_path / "a.parquet"))
    np.save(tmp_path / "a.npy", FRAME.to_numpy().reshape(2, 18, 3))
    series = jxr.read(tmp_path / "a.npy", columns=["x2"])
    np.testing.assert_array_equal(series.values, FRAME[["c"]])
    assert series.trajectory.tolist() == [0] * 18 + [1] * 18


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(jxr.InputError, match="cannot be read"):
        jxr.read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("times", "attributes"),
    [
        (FRAME.index, {}),
        (np.arange(36) + 480.5, {"units": "months since 1960-01-01", "calendar": "360"}),
        (np.arange(36) * 30.0 + 15, {"units": "days since 2000-01-01", "calendar": "360_day"}),
    ],
)
def test_netcdf_calendars(tmp_path, times, attributes):
    data = FRAME.to_xarray().assign_coords(time=("time", times, attributes)).expand_dims(level=[850])
    data.assign(time_bnds=(("time", "two"), np.ones((36, 2)))).to_netcdf(tmp_path / "a.nc")
    assert_same(jxr.read(tmp_path / "a.nc"))


def test_gridded_netcdf(tmp_path):
    values = np.random.default_rng(0).normal(size=(36, 3, 4))
    values[:, 0, 0] = np.nan
    field = xr.DataArray(values, {"time": FRAME.index, "lat": [0, 5, 10], "lon": [0, 5, 10, 15]})
    xr.Dataset({"sst": field, "wind": 2 * field}).to_netcdf(tmp_path / "two.nc")
    with pytest.raises(jxr.InputError, match="choose one field"):
        jxr.read(tmp_path / "two.nc")
    series = jxr.read(tmp_path / "two.nc", columns=["wind"])
    np.testing.assert_array_equal(series.field, 2 * values)
    assert (series.values.shape, series.unit) == ((36, 11), "month")
    field[20:].rename("sst").to_netcdf(tmp_path / "late.nc")
    field[:20].rename("sst").to_netcdf(tmp_path / "early.nc")
    np.testing.assert_array_equal(jxr.read(tmp_path / "late.nc", tmp_path / "early.nc").field, values)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".nc", ".csv.gz", ".mat"])
def test_a_damaged_file_gets_a_message(tmp_path, suffix):
    (tmp_path / f"bad{suffix}").write_text("not what it seems")
    with pytest.raises(jxr.InputError, match="bad"):
        jxr.read(tmp_path / f"bad{suffix}")


@pytest.fixture
def read(tmp_path):
    def read_frames(**frames):
        for name, frame in frames.items():
            frame.to_csv(tmp_path / f"{name}.csv", index=frame.index.name is not None)
        return jxr.read(*(tmp_path / f"{name}.csv" for name in frames))

    return read_frames


def test_other_variables_are_joined_on_time(read):
    mid_month = FRAME[["b", "c"]].set_axis(FRAME.index + pd.Timedelta(days=14))
    expected = FRAME.copy()
    expected.iloc[30:, 0] = expected.iloc[:4, 1:] = np.nan
    assert_same(read(one=FRAME[["a"]][:30], two=mid_month[4:]), expected)


def test_numeric_times_are_joined_despite_rounding(read):
    time = pd.Index(np.arange(36) * 0.1, name="time")
    series = read(one=FRAME[["a"]].set_axis(time), two=FRAME[["b"]].set_axis(time + 1e-4)[2:])
    assert (len(series), series.dt) == (36, 0.1)
    np.testing.assert_array_equal(series.values[2:], FRAME[["a", "b"]][2:])


def test_the_same_variables_continue_repeat_or_stand_side_by_side(read):
    continued = read(late=FRAME[20:][["c", "b", "a"]], early=FRAME[:18])
    assert_same(continued, FRAME.drop(FRAME.index[18:20])[["c", "b", "a"]])
    assert continued.tick[17:19].tolist() == [17, 20]
    runs = read(one=FRAME.reset_index(drop=True), two=FRAME.reset_index(drop=True)[:9])
    assert np.bincount(runs.trajectory).tolist() == [36, 9]
    assert read(ulm=FRAME[["a"]], linz=FRAME[["a"]] + 1).names == ("ulm a", "linz a")


def test_files_that_cannot_be_joined(read):
    daily = FRAME[["b"]].set_axis(pd.date_range("2000-01-01", periods=36, name="time"))
    for other, message in [
        (daily, "different steps: month in one, day in two"),
        (FRAME[["b"]][20:], "share no times"),
        (FRAME[["b"]].reset_index(drop=True), "two has no column of times"),
    ]:
        with pytest.raises(jxr.InputError, match=message):
            read(one=FRAME[["a"]][:10], two=other)


def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxresp.readers._formats.LARGEST_TEXT", 100)
    FRAME.to_csv(tmp_path / "a.csv")
    with pytest.raises(jxr.InputError, match="GB of memory"):
        jxr.read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "shape", "unit", "start", "first", "last"),
    [
        ("nina34.data", (782, 1), "month", "1950-01", [24.83], [27.33]),
        ("iera5_w700_130-150E_20-0N_n.dat", (873, 1), "month", "1950-01", [-0.01275562], [-0.03578069]),
        ("data_kempten.csv", (1095, 3), "day", "2017-01-01", [12.2, 20.3, 10.6], [28.2, 30.6, 25.9]),
        ("e1.dat", (92, 3), "quarter", "1960-01", [180, 451, 415], [830, 2651, 2271]),
        ("hudson-bay-lynx-hare.csv", (21, 2), "year", "1900", [4, 30], [8.6, 24.7]),
        ("SFI-heartRate_breathVol_bloodOx-extract.txt", (1201, 3), "", "0", [83.66, 7485, 5042], [64.83, 5556, 3920]),
    ],
)
def test_published_files(shared, name, shape, unit, start, first, last):
    series = jxr.read(shared / "data" / "raw" / name)
    frame = series.to_frame().dropna()
    assert (frame.shape, series.dt, series.unit) == (shape, 1, unit)
    assert str(frame.index[0]).startswith(start)
    np.testing.assert_allclose(frame.iloc[[0, -1]], [first, last], rtol=1e-5)


def netcdf(tmp_path, times, attributes, **variables):
    xr.Dataset(variables or {"a": ("time", FRAME.a.to_numpy())}, {"time": ("time", times, attributes)}).to_netcdf(
        tmp_path / "a.nc"
    )
    return jxr.read(tmp_path / "a.nc")


def test_netcdf_values_that_are_invalid_or_unwritten(tmp_path):
    stored = np.array([5, 700, -32767, 8], "i2")  # the third is the default fill
    packing = {"scale_factor": 0.5, "add_offset": 200.0}
    series = netcdf(
        tmp_path,
        np.arange(4),
        {"units": "days since 2000-01-01"},
        packed=("time", stored, packing),
        limited=("time", stored, packing | {"valid_range": np.array([0, 100], "i2")}),
        unpacked_limits=("time", stored.clip(0), packing | {"valid_range": np.array([150.0, 600.0])}),
    )
    expected = [[202.5, 550, np.nan, 204], [202.5, np.nan, np.nan, 204], [202.5, 550, 200, 204]]
    np.testing.assert_array_equal(series.values.T, expected)


def test_a_mean_stamped_at_its_end_belongs_to_its_month(tmp_path):
    ends = np.cumsum([0, *[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 3])
    attributes = {"units": "days since 2000-01-01", "calendar": "noleap", "bounds": "edges"}
    variables = {"a": ("time", FRAME.a.to_numpy()), "edges": (("time", "two"), np.c_[ends[:-1], ends[1:]])}
    assert_same(netcdf(tmp_path, ends[1:], attributes, **variables), FRAME[["a"]])
    assert_same(jxr.Series(xr.load_dataset(tmp_path / "a.nc")), FRAME[["a"]])


@pytest.mark.parametrize(
    ("step", "attributes", "dt", "unit"),
    [
        (1, {"units": "years since 1850"}, 1, "year"),
        (1 / 6, {"units": "months since 1960-1-1"}, 5, "day"),
        (30, {"units": "days since 1850-01-01", "calendar": "noleap"}, 30, "day"),
        (-6, {"units": "hours since 2000-01-01"}, 1, "6 hours"),
    ],
)
def test_netcdf_steps(tmp_path, step, attributes, dt, unit):
    series = netcdf(tmp_path, step * np.arange(36), attributes)
    assert (series.dt, series.unit, series.tick[-1]) == (dt, unit, 35)
    np.testing.assert_array_equal(series.values[:, 0], FRAME.a[:: int(np.sign(step))])


def test_a_field_with_falling_times():
    field = xr.DataArray(np.random.default_rng(0).normal(size=(36, 2, 2)), {"time": FRAME.index}, ("time", "y", "x"))
    series = jxr.Series(field[::-1])
    np.testing.assert_array_equal(series.field, field)
    np.testing.assert_array_equal(series.values, field.values.reshape(36, 4))


def test_durations_over_a_day_in_a_workbook(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in [("time", "a"), *((datetime.timedelta(hours=5 * at), a) for at, a in enumerate(FRAME.a))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(jxr.read(tmp_path / "a.xlsx").time, 18_000 * np.arange(36))
