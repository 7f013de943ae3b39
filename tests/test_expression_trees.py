"""Properties of expression trees, and of the three ways to evaluate them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from jaxresp.symbolic import _machine
from jaxresp.symbolic._edits import Breeder, _factored, _multiplied_through, expanded
from jaxresp.symbolic._evaluator import Evaluator, Program
from jaxresp.symbolic._expression import to_sympy
from jaxresp.symbolic._operators import BUILT_IN, Grammar
from jaxresp.symbolic._problem import varying_terms
from jaxresp.symbolic._tree import add, call, constant, multiply, shape_of, substitute, variable, with_constants
from jaxresp.symbolic._values import evaluate, linearize

POINTS = np.random.default_rng(0).uniform([[0.5], [-2], [0.2]], [[2], [2], [1]], (3, 150))
X, Y, Z = map(variable, range(3))

# A recipe is a tree as a person would write it. It is computed directly, and built in the canonical form.
numbers = st.sampled_from([1.0, -1.0, 2.0, 0.3, -1.7])
recipes = st.recursive(
    st.integers(0, 2) | numbers,
    lambda inner: (
        st.tuples(st.sampled_from("+-*/"), inner, inner)
        | st.tuples(st.just("^"), inner, st.sampled_from([2.0, 3.0, -1.0, -2.0, 0.5, 1.3]))
        | st.tuples(st.sampled_from(list(BUILT_IN)), inner)
    ),
    max_leaves=8,
)


def computed(recipe):
    if not isinstance(recipe, tuple):
        return POINTS[recipe] if isinstance(recipe, int) else np.full(POINTS.shape[1], recipe)
    names = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power"}
    value = getattr(np, names.get(recipe[0], recipe[0]))(*map(computed, recipe[1:]))
    return np.where(np.abs(value) < 1e4, value, np.nan)


def built(recipe, mirrored=False):
    if not isinstance(recipe, tuple):
        return variable(recipe) if isinstance(recipe, int) else constant(recipe)
    head, left, *right = recipe[0], *(built(part, mirrored) for part in recipe[1:])
    if head in BUILT_IN:
        return call(BUILT_IN[head], left)
    if head == "^":
        return multiply([(recipe[2], left)])
    pairs = [(1.0, left), (1.0 if head in "+*" else -1.0, *right)]
    return (add if head in "+-" else multiply)(pairs[::-1] if mirrored else pairs)


def values(tree, points=POINTS):
    return evaluate(tree, list(points)) + np.zeros(points.shape[1])


@pytest.fixture(autouse=True)
def undefined_is_nan():
    with np.errstate(all="ignore"):
        yield


@given(st.lists(recipes, min_size=8, max_size=8))
def test_the_canonical_form_keeps_the_value(batch):
    for recipe in batch:
        defined = np.isfinite(expected := computed(recipe))
        np.testing.assert_allclose(values(built(recipe))[defined], expected[defined], rtol=1e-6, atol=1e-8)


@given(recipes)
def test_the_canonical_form_is_stable(recipe):
    assume(np.isfinite(computed(recipe)).all())
    tree = built(recipe)
    assert built(recipe, mirrored=True).key == tree.key
    assert substitute(tree, variable) == tree == with_constants(shape_of(tree), iter(tree.constants))


@given(recipes)
def test_sympy_gives_the_same_values(recipe):
    assume(np.isfinite(expected := computed(recipe)).all())
    symbols = sympy.symbols("x y z")
    function = sympy.lambdify(symbols, to_sympy(built(recipe), symbols))
    np.testing.assert_allclose(function(*POINTS) + 0 * expected, expected, rtol=1e-6, atol=1e-8)


def test_sizes_count_nodes_as_they_are_written():
    square = multiply([(2.0, X)])
    assert [tree.size for tree in (X, constant(2.5), square, add([(1.0, X), (-1.0, Y)]))] == [1, 1, 3, 3]
    assert add([(2.5, square), (1.0, call(BUILT_IN["sin"], Y)), (1.0, constant(3.0))]).size == 10
    assert multiply([(1.0, X), (-1.0, X)]) == constant(1.0) and add([(1.0, X), (-1.0, X)]) == constant(0.0)


def test_rewriting_keeps_the_value():
    inner = add([(1.0, multiply([(-1.0, X)])), (0.5, multiply([(1.0, X), (2.0, Y)])), (2.0, multiply([(3.0, X)]))])
    fraction, cube = multiply([(1.0, Z), (-1.0, inner)]), multiply([(3.0, add([(1.0, X), (-2.0, Y)])), (1.0, Z)])
    pairs = [(inner, other) for other in _factored(inner.pairs)] + [(cube, expanded(cube))]
    pairs += [(fraction, other) for other in _multiplied_through(fraction, -1.0, inner)]
    assert len(pairs) == 4 and len(expanded(cube).args) == 4
    for tree, other in pairs:
        assert other != tree
        np.testing.assert_allclose(values(other), values(tree), rtol=1e-9)


def tame_trees(seed, count):
    breeder = Breeder(3, Grammar.of(None), seed)
    trees = [breeder.mutate(breeder.cross(breeder.tree(4), breeder.tree(3))) for _ in range(count)]
    tame = lambda sites, slopes: all(np.all(np.abs([site.value + 0 * site.slope, site.slope]) < 100) for site in sites)
    return [tree for tree in trees if varying_terms(tree) and tame(*linearize(tree, POINTS))]


def test_slopes_are_those_of_automatic_differentiation():
    trees = [tree for tree in tame_trees(0, 60) if tree.constants][:12]
    whole = add([(0.7, tree) for tree in trees])
    with jax.enable_x64(True):
        function = lambda constants: evaluate(whole, list(jnp.asarray(POINTS)), iter(constants))
        expected = np.asarray(jax.jit(jax.jacfwd(function))(np.array(whole.constants)))
    assert len(whole.constants) > 15
    np.testing.assert_allclose(linearize(whole, POINTS)[1].T, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_machine_agrees_with_numpy(seed):
    """On values and slopes, over several calls and two tiles, beside members that overflow and divide by zero."""
    members = [varying_terms(tree) for tree in tame_trees(seed, 500)]
    exp, tame = BUILT_IN["exp"], len(members)
    members += [[call(exp, call(exp, add([(90.0, X)])))], [multiply([(0.5, Y)]), call(BUILT_IN["log"], Y)]]
    weights = np.linspace(0.5, 1.5, 150)
    program, evaluator = Program(members, ()), Evaluator(POINTS, POINTS[0] ** 2, weights, ())
    chunks = list(program.chunks(np.arange(len(members))))
    assert len(chunks) > 1 and tame > 150
    for chunk in chunks:
        columns = np.concatenate(list(evaluator.columns(program, chunk, program.constants)), axis=2)
        for at, own in zip(chunk, columns, strict=True):
            if at >= tame:
                assert not np.isfinite(own).all()
                continue
            expected = [POINTS[0] ** 2, np.ones(150)]
            for term in members[at]:
                expected += [values(term), *linearize(term, POINTS)[1]]
            np.testing.assert_allclose(own[: len(expected), :150], expected * weights, rtol=1e-3, atol=1e-3)
            assert not own[len(expected) :].any() and not own[:, 150:].any()


def test_the_machines_sine_is_accurate():
    angles = np.linspace(-300, 300, 10_001, dtype=np.float32)
    sines, cosines = jax.jit(lambda angles: (_machine._sine(angles), _machine._cosine(angles)))(angles)
    np.testing.assert_allclose([sines, cosines], [np.sin(angles), np.cos(angles)], atol=5e-7)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_machine_lowers_for_accelerators(platform):
    program = Program([[X]], ())
    arguments = _machine.workspace(64), np.zeros((64, _machine.ROWS), np.float32)
    plan = program.plan(np.arange(1), program.constants)
    exported = jax.export.export(
        jax.jit(lambda work, data, plan: _machine.machine((), platform)(work, data, _machine.Instructions(*plan))),
        platforms=[platform],
    )(*arguments, tuple(plan))
    assert exported.platforms == (platform,) and "f64" not in exported.mlir_module()
