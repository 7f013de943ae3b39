"""The saved report: its words, its tables, and the page in a real browser."""

import csv
import dataclasses
import html
import re
import shutil

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxresp as jxr
from jaxresp.report._charts import time_axis
from jaxresp.report._words import span
from jaxresp.results._check import ModelCheck

HOSTILE = ("<script>document.title='run'</script>", "=1+1", "$x", 'flow "a", [m³/s]')


def made_up(size, names=None, unit="month", seed=0):
    """An analysis of a chain x0 -> x1 -> ..., whose response is known, with bands 0.098 to each side."""
    rng = np.random.default_rng(seed)
    series = jxr.Series(rng.normal(size=(200, size)), names=names).replace(unit=unit)
    matrix = 0.5 * np.eye(size) + np.diag(0.4 * (-1.0) ** np.arange(size - 1), -1)
    graph = jxr.Graph.known(series.names, matrix != 0, 1, matrix)
    graph = dataclasses.replace(graph, strength=1 + matrix**2, score=graph.score / np.arange(1, size + 1), unit=unit)
    curve = np.array([np.linalg.matrix_power(matrix, lag) for lag in range(9)])
    draws = curve + np.linspace(-0.1, 0.1, 39)[:, None, None, None] * 0.98
    response = jxr.Response(curve, series.names, series.names, 1.0, ("powers",), draws=draws, unit=unit)
    check = ModelCheck({"linear": 1.0, "polynomial": 1.02}, "linear", response, response)
    findings = (f"Column {series.names[0]!r} was looked at.",)
    return jxr.Analysis(series, graph, response, None, findings, {"inputs": [series.names[0]]}, check=check)


def words(analysis, folder):
    analysis.save(folder)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", (folder / "report.html").read_text("utf-8"))).split())


def test_each_link_is_a_sentence_with_size_delay_and_interval(tmp_path):
    text = words(made_up(3, [*"abc"], unit="6 hours"), tmp_path)
    assert "a raises b. Push a up by 1, and b changes by +0.400 after 6 hours (95% interval 0.302 to 0.498)." in text
    assert "b lowers c. Push b up by 1, and c changes by −0.400 after 6 hours (95% interval −0.498 to −0.302)." in text


def test_links_without_direction_or_mean_effect(tmp_path):
    analysis = made_up(3, [*"abc"])
    linked = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0]], bool)
    graph = dataclasses.replace(analysis.graph, linked=linked, directed=linked & ~linked.T)
    text = words(dataclasses.replace(analysis, graph=graph), tmp_path)
    assert text.count("move together") == 1
    assert "a and b move together within 1 month, too fast to tell which leads. Push a up" in text
    assert "c drives a, but its mean effect cannot be told from zero." in text


@pytest.mark.parametrize("size", [1, 2, 30])
def test_a_report_without_links(tmp_path, size):
    analysis = made_up(size)
    graph = dataclasses.replace(analysis.graph, linked=np.zeros((size, size), bool))
    analysis = dataclasses.replace(analysis, graph=graph)
    assert "No variable was found to drive another" in words(analysis, tmp_path)
    assert "none" in repr(analysis)


def test_tables_hold_the_results_and_no_formula(tmp_path):
    analysis = made_up(4, HOSTILE)
    analysis.save(tmp_path)
    for name, frame in ("links.csv", analysis.graph.to_frame()), ("response.csv", analysis.response.to_frame()):
        saved = pd.read_csv(tmp_path / name)
        pd.testing.assert_frame_equal(saved, frame.replace("=1+1", "'=1+1"), check_dtype=False, rtol=1e-13)
        with open(tmp_path / name, encoding="utf-8") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert "<script>" not in analysis._repr_html_()


def test_the_call_can_be_run_again(tmp_path):
    settings = {"key": jax.random.key(5), "horizon": np.float64(3)}
    call = re.search(
        r"jaxresp\.analyze(\(.*\)) Made", words(dataclasses.replace(made_up(2), settings=settings), tmp_path)
    )
    again = eval(f"(lambda series, **given: given){call[1]}", {"jax": jax, "numpy": np, "series": None})
    assert again["key"] == settings["key"] and again["horizon"] == 3


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Containers run as root, which rules out the sandbox. No name resolves, so the browser is offline.
    for argument in "--headless", "--no-sandbox", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND":
        options.add_argument(argument)
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    yield driver
    driver.quit()


def show(browser, analysis, folder, width=1200):
    analysis.save(folder)
    browser.set_window_size(width, 900)
    browser.get((folder / "report.html").as_uri())
    assert browser.get_log("browser") == []
    return lambda expression: browser.execute_script(
        f"const all = selector => [...document.querySelectorAll(selector)]; return {expression}"
    )


@pytest.mark.parametrize(("size", "width"), [(3, 1200), (10, 1200), (100, 1200), (10, 500)])
def test_the_page_is_readable_in_a_browser(browser, tmp_path, size, width):
    ask = show(browser, made_up(size, [f"gauge at the bridge {at}" for at in range(size)]), tmp_path, width)
    order = ["links", "findings", "graph", "responses", "check", "record", "settings"]
    assert ask("all('h2').map(heading => heading.id)") == order
    assert ask("all('ol li').length") == size - 1
    assert ask("performance.getEntriesByType('resource').length") == 0
    assert ask("document.documentElement.scrollWidth <= innerWidth")
    assert ask("document.documentElement.scrollHeight") < 8e6 / width
    labels = ask("all('svg text').map(e => [e, e.ownerSVGElement].map(part => part.getBoundingClientRect()))")
    assert len(labels) > 2 * size
    for label, figure in labels:
        assert label["height"] >= 8
        assert figure["left"] - 1 <= label["left"] and label["right"] <= figure["right"] + 1
        assert figure["top"] - 1 <= label["top"] and label["bottom"] <= figure["bottom"] + 1


def test_a_panel_draws_the_response(browser, tmp_path):
    analysis = made_up(2)
    ask = show(browser, analysis, tmp_path)
    assert ask("all('figcaption')[2].textContent") == "x0 → x1"
    drawn = np.array(ask("[...all('figure polyline')[2].points].map(point => point.y)"))
    low, high = (end[:, 1, 0] for end in analysis.response.interval())
    values = high.max() - drawn / 100 * (high.max() - low.min())
    np.testing.assert_allclose(values, analysis.response.value[:, 1, 0], atol=1e-3)


def test_names_stay_text_in_a_browser(browser, tmp_path):
    ask = show(browser, made_up(4, HOSTILE), tmp_path)
    assert (ask("document.title"), ask("all('script').length")) == ("What drives what", 0)
    assert ask("all('.graph text > title').map(title => title.textContent)") == list(HOSTILE)
    assert all(name in ask("document.querySelector('ol').innerText") for name in HOSTILE)


def test_a_field_is_shown_as_maps_with_north_up(browser, tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 6, 8))
    values[:, -1, 0] = np.nan
    movie = xr.DataArray(values, {"lat": np.arange(6) * 10.0, "lon": np.arange(8) * 10.0}, ("time", "lat", "lon"))
    field = jxr.Field(movie, regions={"north": {"lat": (25, 55)}, "south": {"lat": (0, 25)}})
    ask = show(browser, dataclasses.replace(made_up(2, field.names), field=field), tmp_path)
    assert ask("all('.map img').map(image => image.naturalWidth)") == [8] * 6
    pixels = ask(
        "(canvas => (canvas.drawImage(all('.map img')[0], 0, 0), [...canvas.getImageData(0, 0, 8, 6).data]))"
        "(document.createElement('canvas').getContext('2d'))"
    )
    image = np.reshape(pixels, (6, 8, 4))[..., :3]
    assert [image[0, 0].tolist(), image[0, 3].tolist(), image[5, 3].tolist()] == [[190] * 3, [200, 80, 10], [255] * 3]


def test_an_analysis_as_a_table_and_a_dataset():
    analysis = made_up(3)
    assert analysis.links()[["cause", "effect", "peak", "peak_lag"]].values.tolist() == [
        ["x0", "x1", 0.4, 1],
        ["x1", "x2", -0.4, 1],
    ]
    link = analysis.to_xarray().sel(cause="x0", effect="x1")
    assert (link["delay"], link["value"].sel(lag=1)) == (1, 0.4)


@pytest.mark.parametrize(("unit", "words"), [("day", "1 day"), ("", "1 step"), ("ms", "1 ms"), ("6 hours", "6 hours")])
def test_one_period_is_in_the_singular(unit, words):
    assert span(1, jxr.Series(np.eye(3)).replace(unit=unit)) == words


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("1996-01", periods=121, freq="MS"), ("year", [(40, "2000"), (90, "2005")])),
        (pd.date_range("2020-03-01", periods=101), ("time", [(10, "2020-03-11"), (50, "2020-04-20")])),
        (pd.Index(np.arange(101) / 10, name="time"), ("time", [(0, "0"), (50, "5"), (100, "10")])),
    ],
)
def test_the_traces_have_a_time_axis(index, expected):
    name, ticks = time_axis(jxr.Series(pd.DataFrame({"x": np.sin(np.arange(len(index)))}, index)))
    assert (name, ticks[: len(expected[1])]) == expected


def test_the_labels_of_orthogonal_shocks_do_not_overlap(pair):
    axes = jxr.linear_response(pair, 5, orthogonal=True).plot()
    axes[0, 0].figure.canvas.draw()
    upper, lower = (panel.yaxis.label.get_window_extent() for panel in axes[:, 0])
    assert upper.y0 > lower.y1
    plt.close(axes[0, 0].figure)
