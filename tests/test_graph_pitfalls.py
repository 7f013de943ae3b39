"""Faults that graph methods are known for, and the plots of a graph."""

import functools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from test_discover import fading, links, noise

import jaxresp as jxr
from jaxresp import storage
from jaxresp.results._layout import COLOURS

METHODS = {
    "discover": jxr.discover,
    "granger": jxr.granger,
    "gaussian entropy": functools.partial(jxr.transfer_entropy, estimator="gaussian", surrogates=300),
    "networks": functools.partial(jxr.neural_granger, steps=50, hidden=4, members=2, lags=1),
}
LINK = {("x0", "x1"): 1}


@pytest.fixture(params=METHODS)
def method(request):
    return functools.partial(METHODS[request.param], fdr=0.01)


def test_units_and_order_change_nothing(method, pair):
    plain = method(pair)
    assert links(plain) == LINK
    for other in (pair + 1e8, pair * [1e-8, -1e8]):
        np.testing.assert_allclose(method(other).score, plain.score, rtol=0.01, atol=0.05)
    assert links(method(np.rint(100 * pair).astype(int))) == LINK
    assert links(method(jxr.Series(pair, dt=1000))) == {("x0", "x1"): 1000}
    np.testing.assert_allclose(method(pair[:, ::-1]).score[::-1, ::-1], plain.score, rtol=0.01, atol=0.05)


@pytest.mark.parametrize("name", ["discover", "granger"])
def test_the_order_of_runs_changes_nothing(name, pair):
    runs = pair.reshape(20, 100, 2)
    np.testing.assert_allclose(METHODS[name](runs[::-1]).score, METHODS[name](runs).score, rtol=1e-4, atol=1e-6)


def test_constants_and_copies_are_named_and_left_out(method, pair):
    with pytest.warns(UserWarning, match="left out") as warnings:
        graph = method(np.c_[pair, np.ones(2000), pair[:, 0]], forbid=[("x2", "x0")])
    assert len(warnings) == 2 and links(graph) == LINK and "'x2' is constant" in " ".join(graph.findings)


def test_only_windows_that_touch_a_gap_are_lost(method, pair):
    pair[[100, 700], [0, 1]] = np.nan
    graph = method(pair, lags=2)
    assert links(graph) == LINK and "lags=2 on 1,992 rows" in graph.method


def test_missing_value_codes(method, pair):
    pair[np.random.default_rng(0).random(pair.shape) < 0.01] = -999
    graph = method(pair)
    assert links(graph) == LINK and "-999" in " ".join(graph.findings)


def test_no_window_crosses_a_run(method):
    """Each run of y begins where the last run of x ended, which a window across the boundary would see."""
    runs = noise(400, 10).reshape(200, 2, 10).swapaxes(1, 2).copy()
    runs[:, -1, 0] *= 3
    runs[1:, 0, 1] = runs[:-1, -1, 0]
    assert jxr.granger(runs.reshape(-1, 2), lags=1).linked[1, 0]
    assert not method([*runs[:-1], runs[-1, :7]], lags=1).linked.any()


def test_a_jump_in_time_is_a_gap(pair):
    frame = pd.DataFrame(pair, columns=["x", "y"]).assign(time=np.arange(2000) + 2 * (np.arange(2000) > 2))
    assert "on 1,998 rows" in jxr.discover(frame, lags=1).method


def test_white_noise_has_no_links(method):
    assert not method(noise(2).T).linked.any()


def test_too_few_rows(method):
    record = noise(8, 15).T
    if method.func is jxr.discover:
        assert method(record, lags=5).findings[-1].code == "few_rows"
    else:
        with pytest.raises(jxr.InputError, match="Too few rows"):
            method(record, lags=5)


def test_one_variable_has_no_pairs(method, pair):
    assert method(pair[:, :1]).to_frame().empty


def test_a_graph_is_stored_and_immutable(method, pair, tmp_path):
    graph = method(pair)
    storage.save(tmp_path / "graph", graph)
    pd.testing.assert_frame_equal(jxr.load(tmp_path / "graph").to_frame(), graph.to_frame())
    with pytest.raises(ValueError, match="read-only"):
        graph.linked[0, 1] = True


@pytest.mark.parametrize("kind", ["arrows", "matrix"])
def test_a_plot_shows_the_links_and_keeps_names_as_text(kind):
    names = ["E", "I", "lambda", "flow [m³/s]", "<b>", "=1+1", "$x$ of a rather long name"]
    record = fading(noise(7))
    record[1, 3:] -= 0.8 * record[0, :-3]
    graph = jxr.discover(jxr.Series(record.T, names=names), fdr=0.002)
    assert links(graph) == {("E", "I"): 3} and "<b>&" not in graph._repr_html_() and "&lt;b&gt;" in graph._repr_html_()
    ax = graph.plot(kind=kind)
    ax.figure.canvas.draw()
    texts = [*ax.texts, *ax.get_xticklabels()] if kind == "matrix" else ax.texts
    assert {*names[:-1], "3"} <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    for artist in [*texts, ax.get_legend()]:
        assert all(ax.figure.bbox.contains(*corner) for corner in artist.get_window_extent().corners())
    if kind == "arrows":
        assert [to_hex(patch.get_edgecolor()) for patch in ax.patches] == [COLOURS[-1]]
    else:
        np.testing.assert_array_equal(np.ptp(ax.images[0].get_array(), axis=2) > 0.05, graph.linked)
    plt.close(ax.figure)
