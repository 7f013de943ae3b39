"""The time is found by its content, in any spelling and order, and across changes of the clocks."""

import numpy as np
import pandas as pd
import pytest

import jaxresp as jxr

VALUES = np.random.default_rng(0).normal(10, 2, (60, 2)).round(2)
DAYS = pd.date_range("2023-01-01", periods=60)
MONTHS = pd.date_range("1998-01-01", periods=60, freq="MS")
HOURS = pd.date_range("2023-01-13", periods=60, freq="h")


@pytest.fixture
def read(tmp_path):
    def read_times(times, name="when", rows=slice(None)):
        pd.DataFrame(VALUES, pd.Index(times, name=name), ["a", "b"])[rows].to_csv(tmp_path / "a.csv")
        series = jxr.read(tmp_path / "a.csv")
        np.testing.assert_array_equal(series.values, VALUES)
        np.testing.assert_array_equal(series.tick, range(60))
        return series

    return read_times


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)], ids=["rising", "falling"])
@pytest.mark.parametrize(
    ("times", "spelling"),
    [
        *((DAYS, form) for form in ("%y%m%d", "%y-%m-%d", "%Y-%j", "%Y년 %m월 %d일", "%A, %B %d, %Y")),
        *((MONTHS, form) for form in ("%Y%m", "%y-%b", "%Y.%m", "%YMM%m", "%Y年%m月")),
        *((HOURS, form) for form in ("%Y%m%dT%H%M", "%a %b %d %H:%M:%S %Y", "%Y年%m月%d日 %H時%M分", "%Y%m%d%H%M")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_spellings(read, times, spelling, rows):
    np.testing.assert_array_equal(read(times.strftime(spelling), rows=rows).time, times)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_unix_time(read, unit):
    np.testing.assert_array_equal(read(HOURS.as_unit(unit).asi8).time, HOURS)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M %Z", "%Y-%m-%dT%H:%M%z"])
@pytest.mark.parametrize(
    ("start", "zone", "step"),
    [
        ("2023-10-28", "Europe/Berlin", "1h"),
        ("2023-10-28 20:00", "Europe/London", "15min"),
        ("2023-11-04 12:00", "America/Denver", "30min"),
        ("2023-04-01", "Australia/Sydney", "1h"),
    ],
)
def test_the_clocks_go_back(read, start, zone, step, spelling):
    times = pd.date_range(start, periods=60, freq=step, tz=zone).strftime(spelling)
    if zone.startswith("America"):
        times = times.str.replace(r"^(\d\d)/(\d\d)", r"\2/\1", regex=True)
    for rows in slice(None), slice(None, None, -1):
        assert (np.diff(read(times, rows=rows).time) == pd.Timedelta(step)).all()


def test_a_week_from_sunday_to_thursday(read):
    assert (
        read(pd.bdate_range("2022-01-02", periods=60, freq="C", weekmask="Sun Mon Tue Wed Thu")).unit == "working day"
    )


def test_year_and_month_under_any_names():
    frame = pd.DataFrame({"年": MONTHS.year, "月": MONTHS.month, "a": VALUES[:, 0]})
    np.testing.assert_array_equal(jxr.Series(frame[::-1]).time, MONTHS)


def test_falling_dates_in_an_unknown_spelling_are_refused(read):
    times = MONTHS.strftime("kuu %m vuonna %Y")
    assert read(times).time is None
    with pytest.raises(jxr.InputError, match=r"'when' has no usable time.*time=False"):
        read(times, rows=slice(None, None, -1))


@pytest.mark.parametrize("name", ["t", "Aika"])
def test_a_change_of_step_is_refused_and_jitter_is_not(name):
    times = np.r_[np.arange(30) * 0.02, 0.6 + np.arange(30) * 0.025]
    with pytest.raises(jxr.InputError, match=r"changes from 0.02 to 0.025 near row 31"):
        jxr.Series({name: times, "a": VALUES[:, 0]})
    steps = np.random.default_rng(0).normal(0.02, 0.001, 5000)
    assert jxr.Series({name: steps.cumsum(), "a": steps}).dt == 0.02


def test_variables_that_drift_or_cycle_are_no_time():
    rows = np.arange(200)
    frame = pd.DataFrame({"cooling": np.exp(-rows / 2000), "phase": rows % 24, "setpoint": rows // 10})
    frame = frame.assign(walk=np.random.default_rng(0).normal(1, 1, 200).cumsum())
    for name in frame:
        series = jxr.Series(frame[[name]].assign(noise=np.sin(rows**2)))
        np.testing.assert_array_equal(series.values[:, 0], frame[name])
    assert jxr.Series(pd.DataFrame({"ramp": rows / 2}, pd.date_range("2020", periods=200))).names == ("ramp",)


def test_a_message_names_no_keyword_that_series_lacks():
    with pytest.raises(jxr.InputError, match=r"ambiguous.*pandas\.to_datetime") as error:
        jxr.Series({"date": DAYS[:9].strftime("%d/%m/%Y"), "a": VALUES[:9, 0]})
    assert "dayfirst" not in str(error.value)


def test_row_numbers_in_the_index_do_not_undo_a_reversal():
    frame = pd.DataFrame(VALUES).rename_axis("id")[::-1]
    np.testing.assert_array_equal(jxr.Series(frame).values, frame)
