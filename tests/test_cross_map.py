"""The neighbour search against brute force, and cross mapping against a plain loop and known graphs."""

import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.discovery._neighbours import nearest, smallest

CLASSICAL = {"delay": 1, "lags": 0, "surrogates": 0, "adjust": "none"}


def logistic(rows, lag=1, seed=0):
    """x0 drives x1, and x2 is by itself."""
    values = np.random.default_rng(seed).uniform(0.2, 0.8, (rows, 3))
    for row in range(lag, rows):
        values[row] = values[row - 1] * ([3.8, 3.7, 3.9] * (1 - values[row - 1]) - [0, 0.2 * values[row - lag, 0], 0])
    return values


@pytest.mark.parametrize(("rows", "dimension", "window"), [(90, 2, 0), (1500, 2, 3), (1500, 9, 20)])
def test_neighbours_are_those_of_brute_force(rows, dimension, window):
    points, times = np.random.default_rng(0).standard_normal((dimension, rows)), np.arange(rows) * 3 // 2
    for centres, library in [(np.arange(rows),) * 2, (np.arange(0, rows, 7), np.arange(1, rows, 2))]:
        apart = np.linalg.norm(points[:, centres, None] - points[:, None, library], axis=0)
        apart[np.abs(times[centres, None] - times[library]) <= window] = np.inf
        found, distances = nearest(points, times, centres, library, 4, window)
        np.testing.assert_allclose(np.sort(distances), np.sort(apart)[:, :4], rtol=1e-3)
        assert np.mean(np.sort(found) == np.sort(library[np.argsort(apart)[:, :4]])) > 0.995


@pytest.mark.parametrize(("kind", "rows"), [(np.int16, 3001), (np.int16, 4096), (np.int32, 70_000)])
def test_the_smallest_integers_come_in_order(kind, rows):
    distances = np.random.default_rng(0).integers(np.iinfo(kind).max, size=(3, rows), dtype=kind)
    np.testing.assert_array_equal(np.take_along_axis(distances, smallest(distances, 50), 1), np.sort(distances)[:, :50])


def test_the_skill_is_that_of_simplex_projection():
    values = logistic(300)
    cause, points, estimates = values[2:, 0], np.column_stack([values[2:, 1], values[1:-1, 1], values[:-2, 1]]), []
    for row, point in enumerate(points):
        apart = np.where(np.abs(np.arange(298) - row) > 5, np.linalg.norm(points - point, axis=1), np.inf)
        near = np.argsort(apart)[:4]
        estimates.append(np.average(cause[near], weights=np.exp(-apart[near] / apart.min())))
    graph = jxr.cross_map(values, dimension=3, exclusion=5, **CLASSICAL)
    assert graph.score[1, 0] == pytest.approx(np.corrcoef(cause, estimates)[0, 1], abs=1e-3)
    assert (np.diff(graph.convergence.sel(cause="x0", effect="x1")) > 0).all()


@pytest.mark.parametrize("lag", [1, 3])
def test_a_one_way_link_is_found_one_way(lag, tmp_path):
    jxr.save(tmp_path / "graph", jxr.cross_map(logistic(1000, lag), lags=5, fdr=0.02))
    graph = jxr.load(tmp_path / "graph")
    assert np.argwhere(graph.linked).tolist() == [[1, 0]]
    assert graph.lag[1, 0] >= lag
    assert graph.to_xarray()["convergence"].shape == (4, 3, 3)


def test_short_runs_with_gaps_are_mapped_within_each():
    runs = np.array([logistic(60, seed=seed)[20:] for seed in range(30)])
    runs[::3, 11, 1] = np.nan
    assert np.argwhere(jxr.cross_map(runs, fdr=0.02).linked).tolist() == [[1, 0]]


def test_surrogates_allow_for_autocorrelation():
    values = np.random.default_rng(0).standard_normal((600, 12))
    for row in range(1, len(values)):
        values[row] += 0.9 * values[row - 1]
    assert 0.01 < (jxr.cross_map(values, surrogates=39, libraries=()).to_frame().p_value <= 0.05).mean() < 0.11


def test_bad_settings_are_refused():
    for settings, message in [({"dimension": 9}, "Too few rows"), ({"libraries": [500]}, "library must be at most")]:
        with pytest.raises(jxr.InputError, match=message):
            jxr.cross_map(logistic(60), **settings)
    with pytest.raises(jxr.InputError, match="no pair to test"):
        jxr.cross_map(logistic(60)[:, 0])
