"""`average`: a stationary mean whose derivative is that of the mean, and not that of the paths."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .. import arguments
from ..dynamics import AbstractSystem, key_words
from ..ensemble import Model, blow_up_hint, in_enough_precision, refuse_gradient
from ..errors import InputError, NumericalError
from ..interventions import as_vector
from ._choice import ESTIMATORS, derivatives
from ._differences import time_average
from ._staged import Observable, Staged, unchanged
from ._study import Study, Wanted

AVERAGE = 17  # the purpose of its key
SAMPLES, FEWEST_SAMPLES, MOST_SAMPLES = 1024, 16, 10**9
# Each row of a Jacobian takes an adjoint of its own. Above this many effects only reverse mode is offered, with one.
JACOBIAN_ROWS = 4


class _Settings(NamedTuple):
    samples: int
    estimator: str
    burn_in: int | None


def average(
    system: AbstractSystem,
    observable: Observable,
    *,
    samples: int | None = None,
    estimator: str = "auto",
    burn_in: float | None = None,
    key: jax.Array | int | None = None,
) -> Array:
    """The mean of an observable in the stationary state. Its `jax.grad` is sound, in chaos too.

    The gradient reaches every number that the system or the observable holds or closes over, by the estimators of
    `sensitivity`. It is a first derivative only. Under `jit` or `vmap` nothing can be raised, so a failure is NaN.

    Args:
        system: Any system. One that depends on time needs a period, over which the mean is taken too.
        observable: From one state to a number, an array, or a dict of named numbers or arrays.
        samples: How many stretches of path, each ten or more times as long as the system remembers.
        estimator: Of the gradient: "auto", "pathwise", "path-kernel", "added-noise" or "differences".
        burn_in: The time to reach the stationary state. By default it is measured.
        key: A JAX key or an integer seed.

    Returns:
        An array of the observable's shape. For a dict or complex values, one vector of all the real numbers, in the
        order in which they were written. With more than four numbers it has derivatives in reverse mode only.
    """
    model, words = Model.of(system, required(observable), also=key), key_words(key, AVERAGE)
    settings = _Settings(
        checked_samples(samples) or SAMPLES,
        arguments.choice("estimator", estimator, ESTIMATORS),
        arguments.steps("burn_in", burn_in, system.dt),
    )
    if model.traced:
        differentiable = _with_jacobian if len(model.effects) <= JACOBIAN_ROWS else _with_pullback
        staged = Staged.hoisted(system, observable)
        means = differentiable(
            staged.parameters, eqx.tree_at(lambda s: s.parameters, staged, []), words, settings=settings
        )
    else:
        wider = lambda: Model.of(system, observable, widen=True)
        means = jnp.asarray(in_enough_precision(model, wider, lambda model: _mean(model, words, settings)[0]))
    visible = jax.ShapeDtypeStruct((len(system.names),), jnp.result_type(float))
    shape = jax.eval_shape(lambda visible: observable(system.unflatten(visible)), visible)
    is_array = isinstance(shape, jax.ShapeDtypeStruct) and math.prod(shape.shape) == len(means)
    return means.reshape(shape.shape) if is_array else means


def required(observable: Observable) -> Observable:
    if not callable(observable):
        raise InputError(f"observable must be a function of one state, such as lambda x: x, not {observable!r}.")
    return observable


def checked_samples(samples: int | None) -> int | None:
    return None if samples is None else arguments.count("samples", samples, FEWEST_SAMPLES, MOST_SAMPLES)


def _mean(model: Model, words: Array, settings: _Settings) -> tuple[Array, Study]:
    study = Study.of(model, words, settings.burn_in)
    means = time_average(study, settings.samples)[0]
    if model.traced:
        return jnp.where(study.starts.found & ~study.starts.imprecise, means, jnp.nan), study
    if not np.isfinite(means).all():
        raise NumericalError(f"The observable is not finite, or some paths blew up{blow_up_hint(model.system)}.")
    return means, study


def _evaluate(arrays: list[Array], staged: Staged, words: Array, *, settings: _Settings) -> tuple[Array, Study]:
    """Outside `jit` the arrays are known even under `grad`, so that this is a plain call."""
    system = eqx.tree_at(lambda staged: staged.parameters, staged, arrays)
    means, study = _mean(Model.of(system, unchanged, also=words), words, settings)
    return jnp.asarray(means, float), study


def _once(arrays: list[Array]) -> list[Array]:
    """A second derivative would be taken along the paths."""
    floats, others = eqx.partition(arrays, eqx.is_inexact_array)
    return eqx.combine(refuse_gradient(floats, 1.0, "average has first derivatives only.")[0], others)


def _derivatives(study: Study, arrays: list[Array], moved: list[bool], weights: Array, settings: _Settings) -> Array:
    leaves = tuple(np.flatnonzero(moved).tolist())
    size = sum(arrays[at].size * (1 + jnp.iscomplexobj(arrays[at])) for at in leaves)
    wanted = Wanted(leaves, np.arange(size), weights, errors=False)
    found = derivatives(study, wanted, settings.estimator, settings.samples)
    return jnp.where(study.starts.found, jnp.asarray(found, float), jnp.nan)


@eqx.filter_custom_jvp
def _with_jacobian(arrays: list[Array], staged: Staged, words: Array, *, settings: _Settings) -> Array:
    return _evaluate(arrays, staged, words, settings=settings)[0]


@_with_jacobian.def_jvp
def _(primals: tuple[list[Array], Staged, Array], tangents: PyTree, *, settings: _Settings) -> tuple[Array, Array]:
    means, study = _evaluate(_once(primals[0]), *primals[1:], settings=settings)
    if not any(moved := [tangent is not None for tangent in tangents[0]]):
        return means, jnp.zeros_like(means)
    jacobian = _derivatives(study, primals[0], moved, jnp.eye(len(means)), settings)
    return means, jnp.matmul(jacobian, as_vector(jax.tree.leaves(tangents[0]))[0], precision="highest")


@eqx.filter_custom_vjp
def _with_pullback(arrays: list[Array], staged: Staged, words: Array, *, settings: _Settings) -> Array:
    return _evaluate(arrays, staged, words, settings=settings)[0]


@_with_pullback.def_fwd
def _(_moved: list[bool], arrays: list[Array], staged: Staged, words: Array, *, settings: _Settings) -> PyTree:
    means, study = _evaluate(_once(arrays), staged, words, settings=settings)
    return means, (study.starts, study.survey)


@_with_pullback.def_bwd
def _(
    found: PyTree,
    cotangent: Array | None,
    moved: list[bool],
    arrays: list[Array],
    staged: Staged,
    words: Array,
    *,
    settings: _Settings,
) -> list[Array | None]:
    if cotangent is None or not any(moved):
        return [None] * len(arrays)
    system = eqx.tree_at(lambda staged: staged.parameters, staged, arrays)
    model = Model.of(system, unchanged, also=(words, cotangent, found))
    convert = jnp.asarray if model.traced else np.asarray
    starts, survey, weights = jax.tree.map(lambda a: convert(a) if eqx.is_array(a) else a, (*found, cotangent[None]))
    slopes = _derivatives(Study(model, words, starts, survey), arrays, moved, weights, settings)[0]
    parts = iter(as_vector([array for array, is_moved in zip(arrays, moved, strict=True) if is_moved])[1](slopes))
    return [jnp.conj(next(parts)) if is_moved else None for is_moved in moved]
