"""`discover` finds the links that are there, and no others."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.signal

import jaxresp as jxr
from jaxresp.fitting import discoveries


def noise(size, rows=2000, seed=0):
    return np.random.default_rng(seed).standard_normal((size, rows))


def fading(drive, memory=0.6):
    return scipy.signal.lfilter([1], [1, -memory], drive)


def late(values, lag=1):
    return np.concatenate([np.zeros(lag), values[:-lag]])


def links(graph):
    return {(row.cause, row.effect): row.lag for row in graph.links().itertuples()}


def found(columns, **settings):
    """At a strict level, so that a test fails for a fault and not by chance."""
    return links(jxr.discover(pd.DataFrame(columns), fdr=0.002, **settings))


@pytest.mark.parametrize("delay", [1, 3, 14])
@pytest.mark.parametrize(("link", "sign"), [(np.negative, -1), (np.square, 0), (np.abs, 0), (np.tanh, 1)])
def test_a_link_has_its_delay_and_sign(link, sign, delay):
    first, second = noise(2)
    x = fading(first)
    graph = jxr.discover(jxr.Series(np.c_[x, fading(second + 0.5 * link(late(x, delay)))], dt=0.5), fdr=0.002)
    assert links(graph) == {("x0", "x1"): delay / 2}
    assert graph.sign[1, 0] == sign and graph.memory >= delay


def test_a_product_of_two_causes():
    x, y, z = fading(noise(3))
    assert found({"x": x, "y": y, "z": z + 0.3 * late(x * y)}) == {("x", "z"): 1, ("y", "z"): 1}


def test_indirect_and_common_causes_are_not_links():
    a, b, c, d = noise(4)
    x = fading(a)
    y = fading(b + 0.5 * late(x) ** 2)
    record = {"x": x, "y": y, "z": fading(c + 0.6 * late(y)), "w": fading(d + 0.7 * late(x, 3))}
    assert found(record) == {("x", "y"): 1, ("y", "z"): 1, ("x", "w"): 3}


def test_strength_is_the_ratio_of_errors():
    record = noise(2, 20_000).T.copy()
    for row in range(1, len(record)):
        record[row] += np.array([[0.5, 0.2], [0.6, 0.7]]) @ record[row - 1]
    graph = jxr.discover(record)
    assert graph.linked[0, 1] and graph.strength[1, 0] == pytest.approx(1.43589, abs=0.025)


def test_a_normal_same_step_link_has_no_direction():
    x, rest = noise(2)
    graph = jxr.discover(np.c_[x, 0.5 * x + rest])
    assert links(graph) == {("x0", "x1"): 0, ("x1", "x0"): 0}
    assert not graph.links().directed.any()
    assert graph.strength[1, 0] == pytest.approx(1.25, abs=0.05)
    assert links(jxr.discover(np.c_[x, 0.5 * x + rest], inputs=["x1"])) == {("x1", "x0"): 0}


@pytest.mark.parametrize("kind", ["skewed", "negative skew", "uniform", "square", "cube", "memory"])
def test_a_same_step_link_is_oriented_where_it_can_be(kind):
    generator, (a, b) = np.random.default_rng(1), noise(2)
    skewed, flat = generator.exponential(size=(2, 2000)), generator.uniform(-1, 1, (2, 2000))
    x, y = {
        "skewed": (skewed[0], 0.6 * skewed[0] + skewed[1]),
        "negative skew": (-skewed[0], 0.6 * skewed[0] + skewed[1]),
        "uniform": (flat[0], 0.7 * flat[0] + flat[1]),
        "square": (a, 0.5 * a**2 + b),
        "cube": (a, 0.4 * a**3 + b),
        "memory": (fading(a), fading(0.6 * fading(a) + b)),
    }[kind]
    assert found({"x": x, "y": y}) == {("x", "y"): 0}


def test_a_same_step_chain_keeps_its_ends_apart():
    a, b, c = noise(3)
    x = fading(a)
    y = fading(b + 0.7 * x)
    assert found({"x": x, "y": y, "z": fading(c + 0.7 * y)}) == {("x", "y"): 0, ("y", "z"): 0}


def test_correlated_noise_is_no_link():
    shared, *own = noise(3)
    graph = jxr.discover(fading(shared + 0.7 * np.array(own)).T, fdr=0.002)
    assert not graph.linked.any() and graph.confounded[0, 1] and graph.findings[-1].code == "confounded"


def test_a_hidden_factor_with_heavy_tails():
    generator = np.random.default_rng(0)
    own = generator.standard_t(4, (12, 3000))
    own[1] += 0.4 * late(own[0], 2)
    record = own + generator.uniform(0.7, 1.5, (12, 1)) * fading(generator.standard_t(4, 3000), 0.2)
    assert links(jxr.discover(record.T, fdr=0.002)) == {("x0", "x1"): 2}


def test_noise_on_a_sensor_fakes_no_link():
    reverse = linear = 0
    for seed in range(12):
        a, b, sensor = noise(3, seed=seed)
        x = fading(a, 0.7)
        record = np.c_[x + sensor, fading(b + late(x), 0.5)]
        graph = jxr.discover(record)
        assert graph.linked[1, 0]
        reverse, linear = reverse + graph.linked[0, 1], linear + jxr.granger(record).linked[0, 1]
    assert reverse <= 2 and linear >= 9


def test_slow_feedback_is_not_taken_for_noise_or_a_same_step_link():
    step = scipy.linalg.expm(0.02 * np.array([[-2, 1, 0], [1, -2, 1], [0, 1, -2]]))
    record = noise(3, 100_000).T.copy()
    for row in range(1, len(record)):
        record[row] += step @ record[row - 1]
    pairs = [("x0", "x1"), ("x1", "x0"), ("x1", "x2"), ("x2", "x1")]
    assert links(jxr.discover(record[::5], fdr=0.0001)) == dict.fromkeys(pairs, 1)


def test_a_passing_pulse_has_the_sign_of_its_arrival():
    a, b = noise(2)
    graph = jxr.discover(np.c_[a, fading(b + 0.5 * late(a) - 0.6 * late(a, 2))], fdr=0.002)
    assert links(graph) == {("x0", "x1"): 1} and graph.sign[1, 0] == 1


def test_false_alarms_are_as_rare_as_stated():
    generator = np.random.default_rng(3)
    sizes = np.exp(0.3 * fading(generator.standard_normal((24, 500)), 0.9))
    frame = jxr.discover(fading(sizes * generator.standard_t(3, (24, 500))).T).to_frame()
    assert 0.01 < (frame.p_value < 0.05).mean() < 0.07 and frame.linked.sum() <= 2


def test_chance_correlations_among_many_pairs_are_not_links():
    record = noise(60, 300)
    record[1::2] += late(record[::2].T.ravel(), 30).reshape(-1, 30).T
    graph = jxr.discover(record.T, lags=1, adjust=False)
    assert np.diag(graph.linked, -1)[::2].all() and graph.linked.sum() <= 34


def test_an_exact_map_has_no_reverse_link():
    record = np.tile([0.1, 0.3], (1100, 1))
    for row in range(2, len(record)):
        (x, y), before = record[row - 1], record[row - 2]
        record[row] = 1.4 - np.array([x * x, (0.3 * x + 0.7 * y) * y]) + 0.3 * before
    assert links(jxr.discover(record[100:])) == {("x0", "x1"): 1}


def test_a_long_record_that_begins_with_a_long_gap():
    x, y, z = noise(3, 50_000)
    z += 0.2 * late(x * y)
    x[:25_000] = np.nan
    assert found({"x": x, "y": y, "z": z}, adjust=False) == {("x", "z"): 1, ("y", "z"): 1}


def test_too_many_lagged_values_are_refused():
    with pytest.raises(jxr.InputError, match="GB"):
        jxr.discover(noise(30, 1000).T, lags=500, adjust=False)


def test_more_variables_than_rows():
    record = noise(60, 50)
    record[1] += 2 * late(record[0])
    graph = jxr.discover(record.T)
    assert graph.linked[1, 0] and graph.linked.sum() <= 3 and graph.findings[-1].code == "few_rows"


def test_groups_targets_and_known_links():
    a, b, c, d = noise(4)
    x = fading(a)
    y = fading(b + 0.5 * late(x))
    record = {"w": fading(d), "x": x, "y": y, "z": fading(c + 0.5 * late(y, 2))}
    assert found(record, groups={"pair": ["y", "x"]}) == {("pair", "z"): 2}
    assert found(record, groups={"last": ["z"], "first": "x"}) == {("first", "y"): 1, ("y", "last"): 2}
    assert found(record, targets=["z"]) == found(record, inputs="y") == {("y", "z"): 2}
    assert set(found(record, require=[("w", "x")], forbid=[("x", "y")], targets=["z"])) == {("w", "x"), ("y", "z")}
    assert ("x", "y") not in found(record, forbid=[("x", "y")])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": {"a": ["x0"], "b": ["x0"]}}, "in two groups"),
        ({"groups": {"a": []}}, "no columns"),
        ({"groups": ["x0"]}, "must map"),
        ({"groups": {"x1": ["x0"]}}, "named 'x1'"),
        ({"targets": ["q"]}, "names 'q'"),
        ({"require": ("x0", "x1")}, "must list pairs"),
        ({"require": [("x0", "x1")], "inputs": ["x1"]}, "is required"),
        ({"fdr": 2}, "between 0 and 1"),
        ({"lags": 0}, "at least 1"),
        ({"lags": 5000}, "Too few rows"),
    ],
)
def test_bad_settings_are_named(pair, settings, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.discover(pair, **settings)


@pytest.mark.parametrize("kind", ["trend", "cycle", "walk", "evoked"])
def test_what_two_series_share_with_time_is_no_link(kind):
    alarms, time = 0, np.arange(600)
    for seed in range(10):
        own = noise(2, 600, seed)
        record = {
            "trend": (fading(own) + time / 60).T,
            "cycle": (fading(own) + 3 * np.sin(2 * np.pi * time / 12 + np.c_[[0, 1]])).T,
            "walk": own.cumsum(axis=1).T,
            "evoked": (fading(own) + 4 * np.exp(-((time % 40 - np.c_[[15, 18]]) ** 2) / 18)).T.reshape(15, 40, 2),
        }[kind]
        alarms += jxr.discover(record).linked.any()
    assert alarms <= 2


def test_the_correction_for_many_tests():
    p, tested = np.array([0.001, 0.024, 0.03, 0.2, 0.0]), np.array([True] * 4 + [False])
    assert discoveries(p, tested, 0.05).tolist() == [True, True, True, False, False]
    assert discoveries(p, tested, 0.02).tolist() == [True, False, False, False, False]


def test_real_records(shared):
    rivers = jxr.discover(jxr.read(shared / "data/graphs/danube/three_gauges.csv"))
    assert ("kempten", "dillingen") in links(rivers) and ("dillingen", "kempten") not in links(rivers)
    assert ("WWV", "Nino34") in links(jxr.discover(jxr.read(shared / "data/climate/xro_indices.csv")))


def test_links_are_found_in_a_record_without_noise():
    system = jxr.systems.CoupledLorenz("chain")
    record = jxr.simulate(system, 40, every=0.01)
    assert jxr.discover(record, groups=system.groups).linked.tolist() == system.group_graph.linked.tolist()
    # These links of a Lorenz system have no mean response.
    assert jxr.discover(record.select(["x1", "x2", "x3"])).linked[2, :2].all()
