"""Long tables, panels and subjects: one rule, in every format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxresp as jxr

VALUES = np.random.default_rng(0).normal(10, 2, (24, 2)).round(2)
DAYS = pd.date_range("2023-01-01", periods=24)
WIDE = pd.DataFrame({"date": DAYS, "a": VALUES[:, 0], "b": VALUES[:, 1]})
LONG = WIDE.melt("date")
TRIALS = VALUES.reshape(2, 3, 4, 2)
STUDY = pd.DataFrame(
    VALUES, pd.MultiIndex.from_product([["p", "q"], [1, 2, 3], range(4)], names=["subject", "trial", "t"]), ["a", "b"]
)


@pytest.fixture(params=["csv", "parquet", "xlsx", "memory"])
def load(request, tmp_path):
    def through(frame):
        if request.param == "memory":
            return jxr.Series(frame)
        path = tmp_path / f"table.{request.param}"
        getattr(frame, f"to_{request.param.replace('xlsx', 'excel')}")(path, index=False)
        return jxr.read(path)

    return through


FORMS = {
    "sorted by time": LONG.sort_values("date", kind="stable"),
    "newest first": LONG.sort_values(["variable", "date"], ascending=[True, False]),
    "shuffled": LONG.iloc[[0, *np.random.default_rng(0).permutation(range(1, 48))]],
    "units and an index": LONG.assign(unit=np.repeat(["m", "kg"], 24)).iloc[:, ::-1].reset_index(),
    "a counter": WIDE.drop(columns="date").rename_axis("iteration").reset_index().melt("iteration", var_name="what"),
    "no time": WIDE[["a", "b"]].melt(),
    "whole numbers beside": LONG.assign(decimals=np.repeat([2, 4], 24), scale=0, flag=["", "p", "e"] * 16),
}


@pytest.mark.parametrize("form", FORMS)
def test_long_tables(load, form):
    series = load(FORMS[form])
    assert (series.names, series.tick.tolist()) == (("a", "b"), list(range(24)))
    np.testing.assert_array_equal(series.values, VALUES)


def test_numbers_as_names_and_series_of_unequal_length(load):
    series = load(LONG.assign(variable=np.repeat([101, 7], 24))[:-5])
    assert series.names == ("101", "7")
    np.testing.assert_array_equal(series.values[:, 1], [*VALUES[:-5, 1], *[np.nan] * 5])


def test_several_measurements_at_each_site_are_runs(load):
    series = load(WIDE.assign(date=np.tile(DAYS[:12], 2), site=np.repeat(["x", "y"], 12)).iloc[::-1])
    np.testing.assert_array_equal(series.values, np.roll(VALUES, 12, axis=0))
    assert (np.bincount(series.trajectory).tolist(), series.subjects) == ([12, 12], None)


@pytest.mark.parametrize("long", [False, True])
def test_subjects_and_trials_in_a_table(load, long):
    table = STUDY.reset_index()
    series = load(table.melt(["subject", "trial", "t"], var_name="channel") if long else table)
    assert (series.names, series.subjects) == (("a", "b"), tuple("pppqqq"))
    np.testing.assert_array_equal(series.values, VALUES)
    np.testing.assert_array_equal(series.trajectory, np.repeat(range(6), 4))


@pytest.mark.parametrize(
    "data",
    [
        TRIALS,
        list(TRIALS),
        TRIALS.tolist(),
        [[pd.DataFrame(trial) for trial in trials] for trials in TRIALS],
        xr.DataArray(TRIALS, dims=("subject", "trial", "time", "channel")).transpose("subject", "time", "channel", ...),
        STUDY.rename({"p": 0, "q": 1}),
        jxr.Series(TRIALS).to_frame(),
    ],
    ids=range(7),
)
def test_subjects_in_memory(data):
    series = jxr.Series(data)
    assert series.subjects == (0, 0, 0, 1, 1, 1)
    np.testing.assert_array_equal(series.values, VALUES)
    np.testing.assert_array_equal(series.tick, np.tile(range(4), 6))


def test_subjects_are_kept(tmp_path):
    series = jxr.Series(STUDY)
    late = series.take(np.arange(8, 24)).select("b")
    assert [late.subjects[run] for run in late.trajectory[::4]] == list("pqqq")
    assert jxr.Series([late, late]).subjects == tuple("pqqq" * 2)
    assert jxr.Series([TRIALS[0], TRIALS[1, :1]]).subjects == (0, 0, 0, 1)
    jxr.save(tmp_path / "study", series)
    assert jxr.load(tmp_path / "study").subjects == series.subjects


def test_flags_are_variables(load):
    on = VALUES[:, 0] > 10
    series = load(WIDE.assign(run=on))
    assert series.names == ("a", "b", "run")
    np.testing.assert_array_equal(series.values[:, 2], on)


def test_a_repeated_row_is_no_second_series():
    twice = pd.concat([WIDE[:9].assign(state="old"), WIDE[8:].assign(state="new")])
    with pytest.raises(jxr.InputError, match="repeats in row 10"):
        jxr.Series(twice)
    many = pd.concat([LONG.assign(site=site) for site in "xyz"])
    with pytest.raises(jxr.InputError, match="'b z' has a second value for 2023-01-24 in row 145"):
        jxr.Series(pd.concat([many, many[-1:]]))


def test_two_counters_of_unknown_names_need_a_choice(tmp_path):
    table = pd.DataFrame({"firm": np.repeat(range(10), 12), "wave": np.tile(range(12), 10)})
    table.assign(a=np.sin(range(120)), b=np.cos(range(120))).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(jxr.InputError, match="'wave', 'firm' could be the time"):
        jxr.read(tmp_path / "a.csv")
    assert np.bincount(jxr.read(tmp_path / "a.csv", time="wave").trajectory).tolist() == [12] * 10


def test_options_choose_between_runs_and_variables(tmp_path):
    LONG.to_csv(tmp_path / "a.csv", index=False)
    assert jxr.read(tmp_path / "a.csv", columns=["b"]).values.shape == (24, 1)
    assert jxr.read(tmp_path / "a.csv", trajectory="variable").trajectory[-1] == 1
    LONG.assign(other=range(48, 0, -1), more=np.sin(range(48))).rename(
        columns={"variable": "site", "value": "flow"}
    ).to_csv(tmp_path / "a.csv", index=False)
    series = jxr.read(tmp_path / "a.csv", columns=["flow"])
    assert (series.names, series.values.tolist()) == (("a flow", "b flow"), VALUES.tolist())


def test_times_of_day_start_again_with_each_series():
    clock = [f"{hour}:00" for hour in range(24)] * 2
    np.testing.assert_array_equal(jxr.Series(LONG.assign(date=clock)).values, VALUES)
    dated = LONG.assign(date="2024-01-31", clock=clock, scale=1)
    assert (jxr.Series(dated).names, jxr.Series(dated).unit) == (("a", "b"), "hour")
