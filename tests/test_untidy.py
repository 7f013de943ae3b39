"""Gaps, noisy sensors, outliers, panels, subjects, spikes and hidden drivers."""

import numpy as np
import pandas as pd
import pytest
from cases.linear import PAIR, autoregression, powers
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.stats import multivariate_normal
from test_structural import codes, holds
from untidy_records import HORIZON, draw

import jaxresp as jxr
from jaxresp.series import Scaling
from jaxresp.structural._kalman import Derivatives, Recursion, kalman
from jaxresp.structural._parameters import Kind, Parameter
from jaxresp.structural._terms import linear
from jaxresp.structural._timeline import Timeline
from jaxresp.structural._whittle import Whittle

TRUE, LINK = powers(PAIR, 6), [[False, False], [True, False]]


def test_the_filter_gives_the_joint_normal_density_and_its_gradient():
    rows, values = 30, np.random.default_rng(0).standard_normal((30, 2))
    values[[3, 4, 9], [0, 0, 1]] = np.nan
    each = lambda matrix: np.tile(matrix, (rows, 1, 1))

    def run(link, sensor, by=None):
        matrix = np.array([[0.7, 0], [link, 0.5]])
        model = Recursion(np.zeros((rows, 2)), each(matrix), each(np.eye(2)), each(np.eye(2)), np.array([sensor, 0]))
        return matrix, kalman(values, np.ones(rows, bool), model, by)

    by = Derivatives(
        np.array([1, 0]),
        np.zeros((rows, 2)),
        np.eye(4)[:, [2]] * [1, 0],
        np.zeros((rows, 2, 2)),
        np.array([[0, 1], [0, 0]]),
    )
    matrix, found = run(0.4, 0.3, by)
    spread = np.linalg.inv(np.eye(2 * rows + 2) - np.kron(np.eye(rows + 1, k=-1), matrix))[2:]
    covariance, seen = spread @ spread.T + np.diag([0.3, 0] * rows), ~np.isnan(values.ravel())
    density = multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(values.ravel()[seen])
    assert found.deviance.sum() == pytest.approx(-2 * density - seen.sum() * np.log(2 * np.pi))
    slopes = [
        (run(0.4 - a, 0.3 - b)[1].deviance - run(0.4 + a, 0.3 + b)[1].deviance).sum() / 4e-5
        for a, b in 1e-5 * np.eye(2)
    ]
    np.testing.assert_allclose(found.score, slopes, rtol=1e-5)


def spoilt(kind, record, generator):
    every = np.arange(len(record)) % 3
    if kind == "sensor_noise":
        record[:, 0] += generator.standard_normal(len(record))
    elif kind == "fill_values":
        record[[100, 400, 700], 1] = -6999
    elif kind == "outliers":
        record[generator.choice(len(record), 12), 0] += 15
    elif kind == "held_values":
        record[:, 0] = record[np.arange(len(record)) - every, 0]
    elif kind == "mixed rates":
        record[every > 0, 0] = np.nan
    elif kind == "gaps":
        record[generator.random(record.shape) < 0.25] = np.nan
    return record


@pytest.mark.parametrize("kind", ["sensor_noise", "fill_values", "outliers", "held_values", "mixed rates", "gaps"])
def test_the_state_is_inferred(kind):
    analysis = jxr.analyze(spoilt(kind, autoregression(PAIR, 2000, 1), np.random.default_rng(1)), horizon=6, fdr=0.01)
    assert analysis.graph.linked.tolist() == LINK and holds(analysis.response, TRUE)
    assert analysis.response.se[1, 1, 0] < 0.06
    assert kind in codes(analysis) or kind in ("mixed rates", "gaps", "fill_values")


def test_sensor_noise_under_a_curved_link():
    generator = np.random.default_rng(0)
    rows = generator.standard_normal((3000, 2))
    for row in range(1, len(rows)):
        x, y = rows[row - 1]
        rows[row] += 0.7 * x, 0.5 * y + x + 0.15 * x * x
    rows[:, 0] += generator.standard_normal(len(rows))
    analysis = jxr.analyze(rows, horizon=1, fdr=0.01)
    assert analysis.graph.linked.tolist() == LINK and analysis.response.value[1, 1, 0] == pytest.approx(1, abs=0.12)


def test_a_hidden_driver_confounds_and_does_not_link():
    record = autoregression([[0.9, 0, 0], [0.5, 0.3, 0], [0.5, 0, 0.3]], 1500)[:, 1:]
    analysis = jxr.analyze(record, horizon=4)
    assert not analysis.graph.linked.any() and analysis.graph.confounded[0, 1] and "confounded" in codes(analysis)
    assert holds(analysis.response, powers(0.3 * np.eye(2), 4))
    assert [line.get_linestyle() for line in analysis.graph.plot().lines] == [":"]


@pytest.mark.parametrize(("code", "rows"), [("levels", 12), ("levels", 29), ("drifts", 100), ("phases", 120)])
def test_each_run_has_its_own_baseline(code, rows):
    generator, time = np.random.default_rng(2), np.arange(rows)[:, None]
    runs = np.array([autoregression(PAIR, rows + 30, seed)[30:] for seed in range(2400 // rows)])
    own = generator.standard_normal((len(runs), 1, 1))
    baseline = {
        "levels": 3 * own,
        "drifts": 8 * own * (time / rows - 0.5),
        "phases": 2 * np.sin(2 * np.pi * ((time - [0, 4]) / 24 + own)),
    }
    analysis = jxr.analyze(runs + baseline[code], horizon=6, fdr=0.01)
    assert code in codes(analysis) and analysis.graph.linked.tolist() == LINK and holds(analysis.response, TRUE)


def test_the_band_is_that_of_the_populations_mean():
    links = np.random.default_rng(0).normal(0.4, 0.2, 12)
    runs = [autoregression([[0.7, 0], [link, 0.5]], 400, seed) for seed, link in enumerate(links)]
    response = jxr.analyze(runs, horizon=1).response
    assert response.se[1, 1, 0] == pytest.approx(links.std(ddof=1) / 12**0.5, rel=0.35)


def test_independent_spike_trains_have_no_links():
    trains = [1.0 * (np.random.default_rng(seed).random((3000, 5)) < 0.01) for seed in range(8)]
    assert sum(jxr.discover(record).linked.any() for record in trains) <= 1


def test_a_spike_that_triggers_another():
    chances = np.random.default_rng(0).random((5000, 2))
    first = chances[:, 0] < 0.03
    graph = jxr.discover(1.0 * np.c_[first, chances[:, 1] < 0.01 + 0.3 * np.roll(first, 2)])
    assert graph.linked.tolist() == LINK and graph.lag[1, 0] == 2 and graph.size[1, 0] == pytest.approx(0.3, abs=0.1)


def test_a_flag_that_is_on_once_has_no_effect(pair):
    analysis = jxr.analyze(np.c_[pair, np.arange(2000) == 1000], inputs=["x2"], horizon=3)
    low, high = analysis.response.select(causes=["x2"], effects=["x0", "x1"]).interval()
    assert (low <= 0).all() and (high >= 0).all() and not analysis.graph.linked[:, 2].any()


def test_ocean_indices_with_a_fifth_of_their_cells_missing(shared):
    frame = jxr.read(shared / "data/climate/xro_indices.csv").to_frame()
    whole, holed = (
        jxr.analyze(table, horizon=9)
        for table in (frame, frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2))
    )
    assert holed.graph.to_frame().query("cause == 'WWV' and effect == 'Nino34'").linked.all()
    low, high = whole.response.select(causes=["WWV"], effects=["Nino34"]).interval()
    value = holed.response.select(causes=["WWV"], effects=["Nino34"]).value
    assert ((low <= value) & (value <= high))[2:8].all()


@pytest.mark.parametrize("chance", [0.5, 0.03])
def test_independent_coins_are_seldom_linked(chance):
    records = 1.0 * (np.random.default_rng(6).random((12, 300, 4)) < chance)
    assert sum(jxr.discover(record).linked.any() for record in records) <= 2


def test_flags_that_drive_each_other_are_no_flow():
    generator, flags = np.random.default_rng(4), np.zeros((600, 3))
    for row, (x, y, z) in enumerate(flags[:-1]):
        flags[row + 1] = generator.random(3) < [0.2 + 0.5 * x, 0.15 + 0.3 * y + 0.4 * x, 0.15 + 0.3 * z + 0.4 * y]
    np.testing.assert_allclose((graph := jxr.discover(flags)).size * graph.linked, 0.4 * np.eye(3, k=-1), atol=0.08)


def test_a_flag_in_the_last_row_changes_nothing():
    record = autoregression(PAIR, 400)
    plain, flagged = (jxr.analyze(values, horizon=6) for values in (record, np.c_[record, np.arange(400) == 399]))
    np.testing.assert_allclose(flagged.response.value, plain.response.value, atol=1e-9)


def test_runs_that_relax_from_a_push_have_no_drift_of_their_own():
    generator = np.random.default_rng(0)
    runs = 0.05 * generator.standard_normal((20, 21, 6))
    runs[:, 0] = generator.standard_normal((20, 6))
    for row in range(1, 21):
        runs[:, row] += np.linspace(0.6, 0.9, 6) * runs[:, row - 1]
    runs += 0.1 * generator.standard_normal(runs.shape)
    assert not {"levels", "drifts"} & {*codes(jxr.prepare(runs))}


def test_whittles_likelihood_is_unbiased_across_gaps_and_has_its_gradient():
    record = autoregression(PAIR, 20_000, 0) + [0.7, 0] * np.random.default_rng(1).standard_normal((20_000, 2))
    record[np.random.default_rng(2).random(record.shape) < 0.2] = np.nan
    likelihood = Whittle(Timeline.of(jxr.Series(record), Scaling(np.zeros(2), np.ones(2)), 4))
    true = {Parameter(Kind.TERM, at[0], linear(at[1], 1)): PAIR[at[0]][at[1]] for at in [(0, 0), (1, 0), (1, 1)]}
    true |= {Parameter(Kind.NOISE, 0): 0, Parameter(Kind.NOISE, 1): 0, Parameter(Kind.SENSOR, 0): 0.49}
    start = {name: value + 0.1 for name, value in true.items()} | {Parameter(Kind.CORRELATION, 0, other=1): 0.1}
    found = likelihood.maximised(start)[0]
    np.testing.assert_allclose(list(found.values()), [*true.values(), 0], atol=0.07)
    deviance = lambda name, step: likelihood.expanded(start | {name: start[name] + step}, [name]).deviance
    slopes = [(deviance(name, -1e-5) - deviance(name, 1e-5)) / 4e-5 for name in start]
    np.testing.assert_allclose(likelihood.expanded(start, list(start)).score, slopes, rtol=1e-4)


def test_a_hidden_driver_beside_a_link():
    matrix = [[0.85, 0, 0, 0], [0.5, 0.4, 0, 0], [0.5, 0.5, 0.4, 0], [0, 0, 0.5, 0.6]]
    analysis = jxr.analyze(autoregression(matrix, 3000)[:, 1:], horizon=4)
    assert analysis.graph.linked.tolist() == np.eye(3, k=-1, dtype=bool).tolist()
    assert holds(analysis.response, powers(np.array(matrix)[1:, 1:], 4))


def test_a_slow_reservoir_is_within_the_band():
    generator, (surface, deep), rows = np.random.default_rng(0), (0.0, 0.0), []
    for forcing in generator.standard_normal(170):
        rows.append((forcing, surface))
        surface += (forcing - 1.2 * surface - 0.7 * (surface - deep)) / 8 + 0.08 * generator.standard_normal()
        deep += 0.7 * (surface - deep) / 100
    gain = jxr.analyze(np.array(rows), inputs=["x0"], horizon=1000).response.cumulative()
    low, high = (end[:, 1, 0] for end in gain.interval())
    assert low[-1] < 1 / 1.2 < high[-1] and high[30] - low[30] < 0.35


def test_each_run_of_a_machine_has_its_own_ambient_level(shared):
    folder = shared / "data/responses/heater"
    steps = [run.T1.to_numpy()[:899] for _, run in pd.read_csv(folder / "step_50.csv").groupby("trajectory")]
    measured = np.mean([step - step[0] for step in steps], axis=0)
    series = jxr.read(*sorted(folder.glob("sin_*.csv")), columns=["Q1", "T1"])
    predicted = 50 * jxr.analyze(series, inputs=["Q1"], horizon=898).response.cumulative().value[:, 1, 0]
    assert np.linalg.norm(predicted - measured) < 0.12 * np.linalg.norm(measured)


def test_a_sample_of_random_untidy_records():
    cases = [(case, jxr.analyze(case.record, horizon=HORIZON)) for case in map(draw, range(300, 316))]
    false = [(own.graph.linked & own.graph.directed & ~case.linked).any() for case, own in cases]
    found = np.concatenate([own.graph.linked[case.clear] for case, own in cases])
    bands = [(own.response.interval(), case.response) for case, own in cases]
    covered = [((low - 1e-3 <= true) & (true <= high + 1e-3))[1:].mean() for (low, high), true in bands]
    assert sum(false) <= 4 and found.mean() > 0.85 and np.mean(covered) > 0.85


def test_times_that_keep_to_no_grid():
    generator, drift = np.random.default_rng(3), np.array([[-0.3, 0], [0.4, -0.5]])
    waits, rows = generator.exponential(1, 1500), np.zeros((1500, 2))
    spread = solve_continuous_lyapunov(drift, -np.eye(2))
    for row, step in enumerate(expm(drift * waits[1:, None, None]), 1):
        rows[row] = generator.multivariate_normal(step @ rows[row - 1], spread - step @ spread @ step.T)
    analysis = jxr.analyze(pd.DataFrame(rows).assign(time=waits.cumsum()))
    assert analysis.graph.linked.tolist() == LINK and "gaps" in codes(analysis)
    np.testing.assert_allclose(analysis.response.value, expm(drift * analysis.response.lags[:, None, None]), atol=0.08)


def test_a_column_that_counts_the_rows_is_left_out(pair):
    analysis = jxr.analyze(np.c_[pair, np.arange(2000) % 7, np.arange(2000)], horizon=6)
    assert analysis.graph.linked.tolist() == LINK and "left_out" in codes(analysis) and holds(analysis.response, TRUE)


def test_two_runs_keep_their_own_courses():
    for seed in range(12):
        runs = [autoregression(PAIR, rows, 2 * seed + at) for at, rows in enumerate((200, 400))]
        assert (jxr.prepare(runs).values[-200:].std(axis=0) > 0.6 * runs[1][-200:].std(axis=0)).all()


def test_an_input_with_a_level_in_each_run_or_a_noisy_sensor():
    generator = np.random.default_rng(0)
    runs = np.array([autoregression(PAIR, 40, seed)[30:] for seed in range(200)])
    noisy = autoregression(PAIR, 3000) + [1, 0] * generator.standard_normal((3000, 2))
    for record in runs + 3 * generator.standard_normal((200, 1, 2)), noisy:
        assert jxr.analyze(record, inputs=["x0"], horizon=2).response.value[1, 1, 0] == pytest.approx(0.4, abs=0.08)


def test_a_flag_that_is_on_once_does_not_lengthen_the_memory():
    case = draw(200_724)  # a direct regression on its one event seems to contradict the model
    graph = jxr.analyze(case.record, horizon=HORIZON).graph
    assert graph.linked.tolist() == case.linked.tolist() and graph.memory < 4
