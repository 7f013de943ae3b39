"""Granger tests, transfer entropy and network ensembles, against closed forms and other implementations."""

import jax
import numpy as np
import pytest
from scipy.special import digamma
from test_discover import fading, late, links, noise

import jaxresp as jxr
from jaxresp.discovery._information import neighbour_information, ranks
from jaxresp.fitting import _training
from jaxresp.surrogates import _tdnn


def coupled(coupling, rows):
    record = noise(2, rows).T.copy()
    for row in range(1, rows):
        record[row] += np.array([[0.5, 0.2], [coupling, 0.7]]) @ record[row - 1]
    return record


@pytest.fixture(scope="module")
def chain():
    a, b, c = noise(3, 1500)
    x = fading(a)
    y = fading(b + 0.5 * late(x))
    return np.c_[x, y, fading(c + 0.5 * late(y, 2))]


def regression(record, lags, effects, variables):
    past = np.hstack([record[lags - lag : -lag, variables] for lag in range(1, lags + 1)])
    return record[lags:, effects], np.c_[np.ones(len(past)), past]


@pytest.mark.parametrize("conditional", [True, False])
def test_granger_matches_statsmodels(chain, conditional):
    ols = pytest.importorskip("statsmodels.regression.linear_model").OLS
    graph = jxr.granger(chain, lags=3, conditional=conditional)
    for effect, cause in np.argwhere(~np.eye(3, dtype=bool)):
        seen = {0, 1, 2} if conditional else {effect, cause}
        full, reduced = (ols(*regression(chain, 3, effect, list(kept))).fit() for kept in (seen, seen - {cause}))
        assert graph.p_value[effect, cause] == pytest.approx(full.compare_f_test(reduced)[1], rel=1e-5)
        assert graph.strength[effect, cause] == pytest.approx(reduced.ssr / full.ssr)
    assert graph.linked[2, 0] != conditional and graph.lag[2, 1] == 2


def test_granger_between_groups_is_wilks_test(chain):
    manova = pytest.importorskip("statsmodels.multivariate.manova").MANOVA
    record = np.c_[chain, noise(1, 1500, 5).T]
    graph = jxr.granger(record, lags=2, groups={"first": ["x0", "x1", "x3"]})
    table = manova(*regression(record, 2, [0, 1, 3], [0, 1, 2, 3])).mv_test([("x2", np.eye(9)[[3, 7]])])["x2"]["stat"]
    assert graph.p_value[0, 1] == pytest.approx(table.loc["Wilks' lambda", "Pr > F"], rel=1e-5)


def test_the_spectrum_has_its_closed_form():
    a, b = noise(2, 100_000)
    x = fading(a, 0.7)
    spectrum = jxr.granger(jxr.Series(np.c_[x, fading(b + 0.4 * late(x))], dt=2), lags=1, spectral=True).spectrum
    turns = np.exp(2j * np.pi * 2 * spectrum.frequency.values)
    np.testing.assert_allclose(
        spectrum.sel(cause="x0", effect="x1"), np.log1p(0.16 / abs(1 - 0.7 * turns) ** 2), rtol=0.04
    )
    assert spectrum.sel(cause="x1", effect="x0").max() < 1e-3


def test_the_conditional_spectrum_drops_an_indirect_link(chain):
    given, alone = (jxr.granger(chain, lags=6, spectral=True, conditional=flag) for flag in (True, False))
    assert given.spectrum[:, 2, 0].max() < 0.03 and alone.spectrum[:, 2, 0].max() > 0.3
    assert float(given.spectrum[:, 2, 1].mean()) == pytest.approx(np.log(given.strength[2, 1]), abs=0.02)


@pytest.mark.parametrize(("estimator", "rows", "error"), [("gaussian", 40_000, 0.005), ("knn", 3000, 0.03)])
def test_transfer_entropy_has_its_closed_form(estimator, rows, error):
    graph = jxr.transfer_entropy(coupled(0.6, rows), lags=1, estimator=estimator, surrogates=20, targets=["x1"])
    assert graph.information[1, 0] == pytest.approx(np.log(1.45112) / 2, abs=error)
    assert graph.p_value[1, 0] == 1 / 21


def test_neighbours_are_counted_as_by_brute_force():
    values, ties = noise(9, 150).T, np.random.default_rng(1).random(150)
    sources, target, given = np.array([values[:, :2], values[:, 2:4] + values[:, 4:6]]), values[:, 4:5], values[:, 6:8]
    apart = lambda ranked: np.abs(ranked[:, None] - ranked[..., None]).max(axis=0)
    informations = neighbour_information(sources, target, given, 4, ties)
    for source, found in zip(ranks(sources.mT, ties, 0), informations, strict=True):
        x, y, z = apart(source), apart(ranks(target.T, ties, 1)), apart(ranks(given.T, ties, 2))
        radius = np.sort(np.max([x, y, z], axis=0))[:, 4:5]
        xz, yz, alone = (digamma((d < radius).sum(axis=1)).mean() for d in (np.maximum(x, z), np.maximum(y, z), z))
        assert found == pytest.approx(digamma(4) + alone - xz - yz)


def test_transfer_entropy_does_not_depend_on_the_order_of_columns():
    record = noise(3, 300).T
    forth, back = (jxr.transfer_entropy(values, lags=1, surrogates=19) for values in (record, record[:, ::-1]))
    np.testing.assert_allclose(forth.information, back.information[::-1, ::-1], atol=1e-12)


def test_only_neighbours_see_an_even_link():
    a, b = noise(2, 800)
    record = np.c_[fading(a), b + late(fading(a), 2) ** 2]
    assert links(jxr.transfer_entropy(record, lags=2, fdr=0.02)) == {("x0", "x1"): 2}
    assert jxr.transfer_entropy(record, lags=2, estimator="gaussian").information[1, 0] < 0.02


def test_transfer_entropy_is_conditional_and_calibrated(chain):
    settings = {"lags": 3, "estimator": "gaussian", "fdr": 0.01}
    assert links(jxr.transfer_entropy(chain, **settings)) == {("x0", "x1"): 1, ("x1", "x2"): 2}
    assert jxr.transfer_entropy(chain, conditional=False, **settings).linked[2, 0]
    slow = jxr.transfer_entropy(fading(noise(14, 400), 0.9).T, lags=1, estimator="gaussian", surrogates=39)
    assert 0.01 < (slow.to_frame().p_value <= 0.05).mean() < 0.11 and slow.findings[-1].code == "few_surrogates"


def test_networks_give_the_exact_ratio_of_errors():
    graph = jxr.neural_granger(coupled(0.4, 20_000), lags=2)
    assert graph.strength[1, 0] == pytest.approx(1.20383, abs=0.015) and graph.z[1, 0] > 5
    assert links(graph) == {("x0", "x1"): 1, ("x1", "x0"): 1} and graph.switches().empty


def test_networks_learn_what_no_term_shows():
    x, b = noise(2, 3000)
    graph = jxr.neural_granger(np.c_[x, 0.7 * b + np.sin(3 * late(x) + 2 * late(x, 2))], lags=2, fdr=0.002)
    assert set(links(graph)) == {("x0", "x1")} and graph.strength[1, 0] > 1.6  # 2.02 for a perfect fit


def test_networks_find_when_a_link_turns_on():
    a, b = noise(2, 3000)
    record = np.c_[fading(a), fading(b + 0.5 * late(fading(a), 5) * (np.arange(3000) >= 1000))]
    graph = jxr.neural_granger(jxr.Series(record, dt=0.1), fdr=0.002)
    assert links(graph) == {("x0", "x1"): 0.5} and graph.findings[-1].code == "switch"
    (switch,) = graph.switches().itertuples()
    assert switch.turns == "on" and switch.time == pytest.approx(100, abs=15)
    activity = graph.activity.sel(cause="x0", effect="x1")
    assert activity.sel(time=slice(80)).max() < 1.1 < activity.sel(time=slice(120, None)).min()
    assert {"activity", "z"} <= set(graph.to_xarray())


def test_a_diverging_ensemble_gives_no_graph():
    with pytest.raises(jxr.NumericalError, match="diverged"):
        jxr.neural_granger(coupled(0.4, 20_000), lags=2, rate=1e6)


def test_training_lowers_for_accelerators(monkeypatch, pair):
    class CaughtError(Exception):
        pass

    def catch(*arguments):
        raise CaughtError(*arguments)

    advance = _training._advance
    monkeypatch.setattr(_training, "_advance", catch)
    with pytest.raises(CaughtError) as caught:
        jxr.neural_granger(pair, lags=1, hidden=(6, 4))
    loss, *arguments = caught.value.args
    assert loss is _tdnn.loss_of(_tdnn.Architecture((6, 4), "tanh"))
    exported = jax.export.export(advance, platforms=["cuda", "tpu"])(loss, *arguments)
    assert exported.platforms == ("cuda", "tpu") and "callback" not in exported.mlir_module()


def test_the_networks_as_a_system():
    a, b = noise(2, 4000)
    x = fading(a)
    model = jxr.surrogates.TDNN.fit(np.c_[x, fading(0.3 * b + np.tanh(late(x, 2)))], lags=2, hidden=(6, 4), draws=8)
    response = jxr.response(model, 2, samples=4096)
    assert response.value[2, 1, 0] == pytest.approx(np.mean(1 / np.cosh(x) ** 2), abs=0.03)
    assert abs(response.value[1, 1, 0]) < 0.03
