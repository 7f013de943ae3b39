"""Dynamics that vary with the season or with a label."""

import numpy as np
import pandas as pd
import pytest

import jaxresp as jxr

MONTHS = pd.date_range("1950-01", periods=1200, freq="MS")


def pair(links, seed=0, curve=lambda x: x):
    """y(t) = 0.3 y(t - 1) + links[t] curve(x(t - 1))."""
    values = np.random.default_rng(seed).standard_normal((len(links), 2))
    for row in range(1, len(links)):
        values[row] += 0.6 * values[row - 1, 0], 0.3 * values[row - 1, 1] + links[row] * curve(values[row - 1, 0])
    return pd.DataFrame(values, columns=["x", "y"])


def link_in(month):
    return 0.6 * np.cos((np.asarray(month) - 2) * np.pi / 6)


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_link_whose_sign_follows_the_season(missing):
    frame = pair(link_in(MONTHS.month)).set_axis(MONTHS)
    analysis = jxr.analyze(frame.mask(np.random.default_rng(1).random(frame.shape) < missing), horizon=3)
    assert analysis.graph.linked.tolist() == [[False, False], [True, False]] and "varying" in codes(analysis)
    assert list(analysis.responses) == list(range(1, 13))
    for month, response in analysis.responses.items():  # the link is that of the effect's month
        expected = [link_in(month + 1), 0.3 * link_in(month + 1) + 0.6 * link_in(month + 2)]
        np.testing.assert_allclose(response.value[1:3, 1, 0], expected, atol=0.15)
    assert abs(analysis.response.value[1, 1, 0]) < 0.06


def test_the_model_gives_each_month_its_response_and_is_stored(tmp_path):
    jxr.save(tmp_path / "a", jxr.analyze(pair(link_in(MONTHS.month)).set_axis(MONTHS), horizon=3))
    analysis = jxr.load(tmp_path / "a")
    kicked = jxr.response(analysis.model, 3, at=7, samples=256)
    np.testing.assert_allclose(kicked.value, analysis.responses[7].value, atol=1e-3)


def test_daily_rows():
    days = pd.date_range("2000-01-01", periods=3000)
    frame = pair(0.6 * np.cos(2 * np.pi * (days.day_of_year - 15) / 365.25)).set_axis(days)
    responses = jxr.analyze(frame, horizon=2).responses
    np.testing.assert_allclose([responses[month].value[1, 1, 0] for month in (1, 4, 7)], [0.6, 0, -0.6], atol=0.1)


def test_no_season_is_claimed_without_one():
    frames = [pair(np.full(600, 0.4), seed).set_axis(MONTHS[:600]) for seed in range(8)]
    assert not any(jxr.analyze(frame, horizon=2).responses for frame in frames)
    assert "constant" in codes(jxr.analyze(frames[0], by="month"))
    assert not jxr.analyze(pair(link_in(MONTHS.month)).set_axis(MONTHS), by="none").responses


def test_labels_in_every_form():
    task = np.arange(1200) // 300 % 2 == 1
    frame, labels = pair(0.7 * task), np.where(task, "task", "rest")
    first = jxr.analyze(frame.to_numpy(), horizon=2, by=labels)
    np.testing.assert_allclose([first.responses[own].value[1, 1, 0] for own in ("rest", "task")], [0, 0.7], atol=0.1)
    kicked = jxr.response(first.model, 2, samples=4096)
    np.testing.assert_allclose(kicked.value, first.response.value, atol=0.03)
    newest_first = frame.assign(time=np.arange(1200)).iloc[::-1]
    for data, by, name in [
        (frame.assign(state=labels), "state", "task"),
        (frame.assign(state=task), "state", 1),
        (newest_first, labels[::-1], "task"),
        (frame.to_numpy().reshape(4, 300, 2), ["rest", "task"] * 2, "task"),
    ]:
        analysis = jxr.analyze(data, horizon=2, by=by)
        assert len(analysis.series.names) == 2 and "left_out" not in codes(analysis)
        np.testing.assert_allclose(analysis.responses[name].value, first.responses["task"].value, atol=0.02)


def test_a_curved_link_under_labels():
    on = np.arange(4000) // 500 % 2
    frame = pair(1.5 * on, curve=np.tanh)
    responses, slope = jxr.analyze(frame, horizon=2, by=on).responses, 1.5 * np.mean(np.cosh(frame.x) ** -2)
    np.testing.assert_allclose([responses[label].value[1, 1, 0] for label in (0, 1)], [0, slope], atol=0.08)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("season", "not 'season'"),
        ("month", "needs a record with dates"),
        ([0, 1, 0], "3 labels"),
        (np.arange(200) < 3, "too rare"),
        (np.zeros(200), "nothing to compare"),
        (np.arange(200) % 50, "50 different"),
        (np.where(np.arange(200) == 7, np.nan, np.arange(200) % 2), "row 8"),
    ],
)
def test_bad_labels(by, message):
    for data in (frame := pair(np.zeros(200))), frame.to_numpy():
        with pytest.raises(jxr.InputError, match=message):
            jxr.analyze(data, by=by)


def test_short_trials_with_their_own_levels_under_two_conditions():
    task = np.arange(80) % 2
    trials = np.array([pair(np.full(40, 0.6 * on), seed).to_numpy()[20:] for seed, on in enumerate(task)])
    responses = jxr.analyze(trials + 3 * np.random.default_rng(0).normal(size=(80, 1, 2)), horizon=2, by=task).responses
    np.testing.assert_allclose([responses[on].value[1, 1, 0] for on in (0, 1)], [0, 0.6], atol=0.1)


def test_a_held_column_follows_the_order_of_its_table():
    frame = pair(np.full(300, 0.6)).set_axis(MONTHS[:300]).iloc[::-1]
    assert np.abs(jxr.analyze(frame, horizon=2).counterfactual(hold={"x": frame.x}).change).max() < 1e-3
