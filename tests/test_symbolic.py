"""`symbolic_regression` and its results."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy

import jaxresp as jxr
from jaxresp import storage
from jaxresp.symbolic import Operator, _machine
from jaxresp.symbolic._operators import SIN
from jaxresp.symbolic._polish import polish
from jaxresp.symbolic._problem import RegressionProblem
from jaxresp.symbolic._tree import add, call, variable

x0, x1, x2 = sympy.symbols("x0:3")


def table(rows=300, size=3, low=0.5, high=3.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, (rows, size))


def noise(rows, seed=1):
    return np.random.default_rng(seed).standard_normal(rows)


@pytest.fixture(scope="module")
def front():
    X = table()
    return jxr.symbolic_regression(X, 2.5 * np.sin(X[:, 0]) * X[:, 1] + 0.75)


@pytest.mark.parametrize(
    "truth", [x0 * x1**2 / x2 / 4, x0 * x1 / (1 + 0.7 * x2**2), 3 * sympy.exp(-1.3 * x0) + x1 * sympy.log(x2)]
)
def test_exact_formulas_are_found_in_full_precision(truth):
    function, X, beyond = sympy.lambdify([x0, x1, x2], truth), table(), table(low=3, high=9)
    front = jxr.symbolic_regression(X, function(*X.T))
    assert front.stopped == "exact" and front.effort.generations < 60
    np.testing.assert_allclose(front.best.predict(beyond), function(*beyond.T), rtol=1e-9)
    assert sympy.count_ops(front.best.sympy()) <= sympy.count_ops(truth) + 1


def test_a_noisy_formula_has_the_right_terms():
    X = table(600, low=-3)
    front = jxr.symbolic_regression(X, 2 * np.cos(X[:, 1]) + 0.4 * X[:, 0] ** 2 + 0.3 * noise(600))
    assert front.stopped == "noise" and front.best.error == pytest.approx(0.3, rel=0.1)
    found = front.best.sympy().as_coefficients_dict()
    assert dict(found) == pytest.approx({sympy.cos(x1): 2, x0**2: 0.4}, rel=0.03)


def test_many_rows_reveal_what_a_sample_cannot():
    X = table(60_000, 2, low=-3)
    signal = np.sin(1.7 * X[:, 0])
    front = jxr.symbolic_regression(X, signal + 8 * noise(60_000))
    assert np.std(front.best.predict(X) - signal) < 0.12 and front.best.size <= 8


def test_skewed_noise_does_not_pull_the_choice_towards_the_median():
    x = np.random.default_rng(0).uniform(-1, 1, 100_000)
    skewed = np.sin(4 * x) * (np.random.default_rng(1).exponential(size=len(x)) - 1)
    rows = RegressionProblem(x[None], x + skewed, np.ones(len(x)))
    line, wavy = variable(0), add([(1.0, variable(0)), (1.0, call(SIN, add([(4.0, variable(0))])))])
    assert polish(line, rows).length < polish(wavy, rows).length


@pytest.mark.parametrize(("rows", "heavy"), [(25, False), (400, False), (400, True)])
def test_pure_noise_gives_a_constant(rows, heavy):
    y = np.random.default_rng(2).standard_t(2, rows) if heavy else noise(rows)
    best = jxr.symbolic_regression(table(rows), y).best
    assert best.size == 1 and float(best.sympy()) == pytest.approx(y.mean())


def test_zeros_and_huge_values_spoil_nothing():
    X = np.random.default_rng(0).integers(-3, 4, (200, 2)) * [1, 300]
    best = jxr.symbolic_regression(X, X[:, 0] * X[:, 1] - 2 * X[:, 0] ** 2).best
    assert sympy.expand(best.sympy()).as_coefficients_dict() == pytest.approx({x0 * x1: 1, x0**2: -2})


def test_an_input_that_is_rarely_on():
    on = np.arange(4000) % 500 == 0
    assert jxr.symbolic_regression(on, 1 + 3.0 * on).best.sympy() == 1 + 3 * x0


def test_offsets_and_scales_do_not_matter():
    X = table(low=-3)
    y, stretch = X[:, 0] * X[:, 1] + 0.4 * X[:, 2], lambda X: X * [1e-30, 1e8, 1] + [0, 0, 1e8]
    best = jxr.symbolic_regression(stretch(X), 1e20 * (y + 1e6)).best
    np.testing.assert_allclose(best.predict(stretch(X)) / 1e20 - 1e6, y, atol=1e-6)
    assert best.size <= 11


def test_the_front_is_ordered_and_its_errors_are_true(front):
    X, frame = table(), front.to_frame()
    y = 2.5 * np.sin(X[:, 0]) * X[:, 1] + 0.75
    assert len(front) > 2 and frame["size"].is_monotonic_increasing and (np.diff(frame["error"]) < 0).all()
    np.testing.assert_allclose(
        [np.sqrt(np.mean((own.predict(X) - y) ** 2)) for own in front], frame["error"], atol=1e-12
    )
    assert frame.query("best")["expression"].tolist() == ["0.75 + 2.5*x1*sin(x0)"]
    np.testing.assert_array_equal(front.to_xarray()["error"], frame["error"])
    np.testing.assert_array_equal(front.plot().lines[0].get_xydata(), frame[["size", "error"]])
    plt.close("all")


def test_outputs_agree(front, tmp_path):
    assert front.best.sympy() == 2.5 * sympy.sin(x0) * x1 + 0.75 and r"\sin" in front.best.latex()
    np.testing.assert_allclose(front.best.jax()(table(5)), front.best.predict(table(5)), rtol=1e-5)
    np.testing.assert_allclose(jax.grad(front.best.jax())(np.array([0.0, 2, 1])), [5, 0, 0], atol=1e-6)
    storage.save(tmp_path / "front", front)
    assert repr(storage.load(tmp_path / "front")) == repr(front)


def test_a_key_and_a_count_of_generations_repeat_with_one_compilation():
    X = table(size=4)
    search = lambda key, X=X: jxr.symbolic_regression(X, np.floor(X[:, 0] * X[:, 1]), generations=3, key=key)
    first = search(1)
    assert first.stopped == "generations" and first.effort.generations == 3
    assert first.to_frame().equals(search(1).to_frame()) and not first.to_frame().equals(search(2).to_frame())
    search(1, table(40, 2))
    assert _machine.machine((), jax.default_backend())._cache_size() == 1


def test_no_time_still_gives_a_front():
    front = jxr.symbolic_regression(table(), np.sin(table().prod(axis=1)), seconds=1e-9)
    assert (front.stopped, front.effort.generations) == ("time", 0) and np.isfinite(front.best.error)


def test_operators_can_be_limited_and_added():
    X = table(low=-2, high=2)
    plain = jxr.symbolic_regression(X, np.sin(X[:, 0]), operators=["+", "*"], generations=4, max_size=15)
    assert all(own.sympy().is_polynomial() and own.size <= 15 for own in plain) and plain.best.error < 0.03
    larger = Operator("larger", jnp.maximum, arity=2, sympy=sympy.Max)
    own = jxr.symbolic_regression(X, 3 * np.maximum(X[:, 0], X[:, 2]), extra_operators=[larger]).best
    assert own.sympy() == 3 * sympy.Max(x0, x2) and own.error < 1e-12


def test_weights_and_missing_rows():
    X, y = table(), 2 * table()[:, 0]
    y[:50], y[50:60], X[60:70, 2] = 100, np.nan, np.nan
    X = np.column_stack([X, X[:, 0], np.ones(300)])
    front = jxr.symbolic_regression(X, y, weights=np.where(np.arange(300) < 50, 1e-30, 1))
    assert front.best.sympy() == 2 * x0
    assert [own[:20] for own in front.findings] == [
        "20 of 300 rows lack ",
        "Column 'x3' is a cop",
        "Column 'x4' is const",
    ]
    assert jxr.symbolic_regression(X[100:], np.full(200, 7.0)).best.sympy() == 7


def test_names_stay_text(tmp_path):
    attack = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    names = ["E", "I", "lambda", "flow [m³/s]", "<b>", "=1+1", "$x", attack]
    frame = pd.DataFrame(table(size=8), columns=names)
    front = jxr.symbolic_regression(frame, frame.prod(axis=1))
    assert front.best.sympy() == sympy.Mul(*map(sympy.Symbol, names))
    np.testing.assert_allclose(front.best.predict(frame[names[::-1]]), frame.prod(axis=1))
    assert "<b>*" not in (html := front._repr_html_()) and "&lt;b&gt;" in html and r"\$x" in front.best.latex()
    front.plot().figure.canvas.draw()
    plt.close("all")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros(5)}, "each of the 300 rows"),
        ({"y": np.full(300, np.inf)}, "'y' is inf in row 1"),
        ({"y": np.full(300, np.nan)}, "Too few rows"),
        ({"X": {"a": ["one"] * 300}}, "Column 'a' must hold only numbers"),
        ({"X": np.zeros((300, 2, 2))}, "table of shape"),
        ({"X": np.zeros((300, 201))}, "the limit is 200"),
        ({"names": ["a", "a", "b"]}, "named 'a'"),
        ({"seconds": 0}, "seconds must be"),
        ({"weights": -np.ones(300)}, "negative"),
        ({"operators": ["tan"]}, "'tan' is not one of"),
        ({"extra_operators": [Operator("total", jnp.sum)]}, "one value for each"),
        ({"extra_operators": [Operator("sin", jnp.sin)]}, "already an operator"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(jxr.InputError, match=message):
        jxr.symbolic_regression(**{"X": table(), "y": noise(300)} | change)


def test_a_strogatz_system_from_its_derivatives(shared):
    rows = pd.read_csv(shared / "data/strogatz/bacres.csv")
    best = jxr.symbolic_regression(rows[["x", "y"]], rows["dx"]).best
    x, y = table(size=2, high=60).T
    np.testing.assert_allclose(best.predict({"x": x, "y": y}), 20 - x - x * y / (1 + 0.5 * x**2), atol=2e-3)
