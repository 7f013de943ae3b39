"""The graph, the model and the response are read from one fit, and are right."""

import numpy as np
import pandas as pd
import pytest
from cases.linear import PAIR, autoregression, powers, recursion, relative_error
from hypothesis import given, settings
from hypothesis import strategies as st
from known_records import quartic_record
from scipy.signal import lfilter
from scipy.sparse.csgraph import shortest_path

import jaxresp as jxr


def codes(result):
    return [finding.code for finding in result.findings]


def delayed(rows, delay, size=2):
    record = np.random.default_rng(0).standard_normal((rows, size))
    record[delay:, 1] += 0.6 * record[:-delay, 0]
    return record


def holds(response, true, errors=3.5):
    return (np.abs(response.value - true) <= errors * response.se + 0.01).all()


def test_a_linear_record_gets_a_linear_model(pair):
    analysis = jxr.analyze(pair)
    assert analysis.model.linear and analysis.model.lags == 1 and analysis.check.agrees and not analysis.findings
    assert np.abs(powers(PAIR, len(analysis.response.lags) - 1)[-1]).max() < 0.01
    assert holds(analysis.response, powers(PAIR, len(analysis.response.lags) - 1))
    assert analysis.graph.size[1, 0] == pytest.approx(analysis.response.value[1, 1, 0])
    assert analysis.check.direct.value.shape == analysis.response.value.shape


def test_a_curved_record():
    record = recursion(lambda x: np.array([0.7 * x[0] + 0.1, 0.5 * x[1] + 0.4 * x[0] ** 2]), 2, 5000, noise=0.7)
    analysis = jxr.analyze(record, horizon=6)
    assert analysis.check.chosen == "nonlinear map" and analysis.check.agrees
    assert holds(analysis.response, powers([[0.7, 0], [0.8 * 0.1 / 0.3, 0.5]], 6))


def test_a_sharp_saturation():
    record = recursion(lambda x: np.array([0.0, 0.4 * x[1] + np.tanh(6 * x[0])]), 2, 3000, noise=np.array([1, 0.3]))
    true = powers([[0, 0], [np.mean(6 / np.cosh(6 * record[:, 0]) ** 2), 0.4]], 3)
    assert relative_error(jxr.analyze(record, horizon=3).response.value, true) < 0.1


def test_a_record_without_noise():
    record = recursion(lambda x: np.array([1 - 1.4 * x[0] ** 2 + x[1], 0.3 * x[0]]), 2, 2000, noise=1e-7)
    analysis = jxr.analyze(record, horizon=2)
    np.testing.assert_allclose(analysis.response.value[1], [[-2.8 * record[:, 0].mean(), 1], [0.3, 0]], atol=0.03)
    assert analysis.check.direct is None and analysis.response.rms is not None


def test_a_weak_link_without_noise():
    """The coupled logistic maps of Sugihara et al. (2012)."""
    rows = [np.array([0.4, 0.2])]
    for _ in range(1100):
        rows.append(rows[-1] * ([3.8, 3.5] - np.array([[3.8, 0.02], [0.1, 3.5]]) @ rows[-1]))
    graph = jxr.discover(np.array(rows[100:]))
    assert graph.linked[0, 1] and graph.linked[1, 0]
    assert graph.size[0, 1] == pytest.approx(-0.02 * np.mean(rows[100:], axis=0)[0], rel=0.01)


@pytest.mark.parametrize("told", [{"inputs": ["x0"]}, {"require": [("x0", "x1", 0)]}, {}])
def test_a_link_within_a_step_is_in_the_response(told):
    x, noise = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    analysis = jxr.analyze(np.c_[x, lfilter([1], [1, -0.5], 0.8 * x + noise)], horizon=20, **told)
    np.testing.assert_allclose(analysis.response.value[:3, 1, 0], [0.8, 0.4, 0.2], rtol=0.1)
    assert analysis.links().loc[0, ["lag", "peak_lag"]].tolist() == [0, 0] and analysis.response.value[0, 0, 1] == 0
    if "inputs" in told:
        assert analysis.response.cumulative().value[-1, 1, 0] == pytest.approx(1.6, rel=0.1)


def test_a_coarsely_sampled_flow_has_no_effect_within_a_step():
    analysis = jxr.analyze(quartic_record(), horizon=1)
    assert analysis.model.kind == "flow" and not analysis.findings
    assert np.array_equal(analysis.graph.linked, jxr.systems.QuarticChain().graph.linked)
    np.testing.assert_allclose(analysis.response.value[0], np.eye(3), atol=1e-6)
    np.testing.assert_allclose(analysis.graph.size[analysis.graph.linked], 1, atol=0.15)


def test_a_sparse_network_beats_least_squares():
    generator, matrix = np.random.default_rng(0), 0.5 * np.eye(30)
    for effect in range(2, 30):
        matrix[effect, generator.choice(effect, 2, replace=False)] = generator.choice([-0.3, 0.3], 2)
    record, true = autoregression(matrix, 500), powers(matrix, 8)
    response = jxr.analyze(record, horizon=8).response
    assert relative_error(response.value, true) < 0.4 * relative_error(
        jxr.linear_response(record, 8, lags=1).value, true
    )
    low, high = response.interval()
    assert ((low <= true) & (true <= high))[1:][np.abs(true[1:]) > 0.05].mean() > 0.87


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.sampled_from([0, 0.7]))
def test_the_graph_the_model_and_the_response_agree(seed, curved, instant, sensor):
    generator = np.random.default_rng(seed)
    rows, weights = generator.laplace(size=(1500, 3)), generator.uniform(0.3, 0.6, 4) * generator.choice([-1, 1], 4)
    for row in range(2, len(rows)):
        rows[row] += np.abs(weights[:3]) * rows[row - 1]
        rows[row, 1] += weights[3] * rows[row - 2 * (not instant), 0] + curved * 0.1 * rows[row - 1, 0] ** 2
    rows[:, 0] += sensor * generator.standard_normal(len(rows))
    analysis = jxr.analyze(rows, horizon=4)
    graph, response, again = analysis.graph, analysis.response, jxr.response(analysis.model, 4, samples=8192)
    errors = np.sqrt(sum((own.scatter**2).sum(axis=0) for own in (response, again) if own.scatter is not None))
    assert (np.abs(again.value - response.value) <= 5 * errors + 1e-4).all()
    clear = (np.abs(response.value) > 4 * response.se + 1e-6).any(axis=0)
    assert clear[1, 0] and np.isfinite(shortest_path(graph.linked))[clear].all()
    frame = graph.to_frame().query("directed").sort_values("score")
    assert frame.probability.is_monotonic_increasing and frame.p_value.is_monotonic_decreasing
    assert graph.sign[1, 0] == np.sign(graph.size[1, 0]) or graph.sign[1, 0] == 0


def test_what_is_known_binds_the_response(pair):
    assert not jxr.analyze(pair, horizon=5, forbid=[("x0", "x1")]).response.value[:, 1, 0].any()
    late = jxr.analyze(pair, horizon=5, forbid=[("x0", "x1", 0), ("x0", "x1", 1)])
    assert late.graph.lag[1, 0] == 2 and not late.response.value[:2, 1, 0].any() and late.response.value[2, 1, 0] > 0.1
    reverse = jxr.analyze(pair, horizon=5, require=[("x1", "x0", 3)])
    assert reverse.graph.linked[0, 1] and reverse.graph.probability[0, 1] == 1 and reverse.model.lags == 3
    assert np.array_equal(jxr.analyze(pair, **reverse.settings).response.value, reverse.response.value)


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"require": [("x0", "x1", 0), ("x1", "x0", 0)]}, "form a cycle"),
        ({"require": [("x0", "x1", 2)], "forbid": [("x0", "x1", 2)]}, "both required and forbidden"),
        ({"forbid": [("x0", "x1", 1.5)]}, "not a multiple"),
        ({"forbid": [("x0", "q")]}, "names 'q'"),
    ],
)
def test_impossible_knowledge_is_refused(pair, told, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.analyze(pair, **told)


def test_a_hidden_relay_is_met_by_memory_or_by_the_direct_estimate():
    matrix = [[0, 0, 0], [0, 0, 0.8], [0.8, 0, 0.5]]  # x drives y through a hidden z
    record, true = autoregression(matrix, 5000)[:, :2], powers(matrix, 6)[:, 1, 0]
    chosen, short = jxr.analyze(record, horizon=6), jxr.analyze(record, horizon=6, lags=1)
    assert chosen.model.lags > 1 and chosen.check.agrees
    assert short.model.lags == 1 and not short.check.agrees and "direct_estimate" in codes(short)
    for analysis in (chosen, short):
        np.testing.assert_allclose(analysis.response.value[:, 1, 0], true, atol=0.06)


@pytest.mark.parametrize(("delay", "size"), [(35, 2), (8, 40)])
def test_a_long_delay_is_in_the_graph_and_the_response(delay, size):
    analysis = jxr.analyze(delayed(1500, delay, size), fdr=0.005)
    assert analysis.links()[["cause", "effect", "lag", "peak_lag"]].to_numpy().tolist() == [["x0", "x1", delay, delay]]
    assert analysis.response.value[delay, 1, 0] == pytest.approx(0.6, abs=0.08)


def test_the_model_takes_over_where_the_runs_end():
    response = jxr.analyze(delayed(3000, 3).reshape(300, 10, 2), horizon=15, lags=1).response
    assert response.estimator[9:11] == ("direct", "markov") and response.value[3, 1, 0] == pytest.approx(0.6, abs=0.08)


def test_true_memory_is_not_taken_for_measurement_noise():
    matrix = [[0.5, 0, 0.15, 0], [0.4, 0.4, 0, 0.15], [1, 0, 0, 0], [0, 1, 0, 0]]
    true, records = (
        powers(matrix, 6)[:, :2, :2],
        [recursion(np.array(matrix).dot, 4, 2000, seed, np.array([1, 1, 0, 0]))[:, :2] for seed in range(4)],
    )
    # The two are nearly alike, so where noise is the likelier by chance, the bands must allow for memory.
    for response in (jxr.analyze(record, horizon=6).response for record in records):
        assert relative_error(response.value, true) < 0.17 or holds(response, true)


def test_outliers_and_exact_laws_raise_no_false_alarm():
    records = [np.random.default_rng(seed).standard_t(1.5, (2000, 3)) for seed in range(4)]
    time = 0.3 * np.arange(500)
    records.append(np.column_stack([np.sin(time), np.cos(time + 0.4)]))
    assert all(jxr.analyze(record, horizon=5).check.agrees for record in records)


def test_a_model_is_stored_whole(pair, tmp_path):
    pair[1:, 1] += 0.3 * pair[:-1, 0] ** 2
    (model := jxr.analyze(pair, horizon=2).model).save(tmp_path / "model")
    again = jxr.load(tmp_path / "model")
    assert not again.linear and np.array_equal(again.predict(model.origins), model.predict(model.origins))


def test_floods(shared):
    analysis = jxr.analyze(jxr.read(shared / "data/graphs/danube/three_gauges.csv"))
    assert analysis.response.select(causes=["kempten"], effects=["dillingen"]).interval()[0][1] > 0


def test_warm_water_raises_nino(shared):
    response = jxr.analyze(jxr.read(shared / "data/climate/xro_indices.csv")).response
    assert (response.select(causes=["WWV"], effects=["Nino34"]).interval()[0][2:10] > 0).all()


def test_a_stimulus_raises_the_bold_signal(shared):
    frame = pd.read_csv(shared / "data/responses/event_related_fmri.csv")
    link = jxr.analyze(frame.assign(events=1.0 * (frame.events > 0)), inputs=["events"]).links().iloc[0]
    assert 2 <= link.peak_lag <= 4 and 0.5 < link.peak < 0.7


def test_the_model_passes_a_push_along_a_curve_within_the_row():
    record = np.random.default_rng(0).standard_normal((600, 2))
    for row in range(1, 600):
        record[row, 0] += 0.6 * record[row - 1, 0]
        record[row, 1] += 0.5 * record[row - 1, 1] + 2 * np.tanh(record[row, 0])
    at_once = jxr.response(jxr.analyze(record, horizon=2).model, 2).value[0, 1, 0]
    assert at_once == pytest.approx(np.mean(2 / np.cosh(record[:, 0]) ** 2), rel=0.1)


def test_a_forbidden_lag_binds_the_response_even_against_the_record():
    record = autoregression([[0.5, 0], [0.5, 0.5]], 400)
    assert jxr.analyze(record, horizon=3, forbid=[("x0", "x1", 1)]).response.value[1, 1, 0] == 0


def test_something_must_respond():
    with pytest.raises(jxr.InputError, match="Every variable is an input"):
        jxr.discover(autoregression([[0.5, 0], [0.5, 0.5]], 100), inputs=["x0", "x1"])
