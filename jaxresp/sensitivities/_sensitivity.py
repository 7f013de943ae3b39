"""`sensitivity` and `gradient`: derivatives with their standard errors."""

import math
import warnings
from collections.abc import Callable, Iterable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .. import arguments
from ..dynamics import AbstractSystem, key_words
from ..ensemble import PILOT, Model, in_enough_precision, named_values
from ..errors import InputError, NumericalError
from ..findings import Finding
from ..interventions import RICHARDSON, Parameters, as_vector, finer_model
from ..results import Sensitivity
from ._average import AVERAGE, SAMPLES, checked_samples, required
from ._choice import ESTIMATORS, Estimator, first_sound
from ._differences import along, time_average
from ._staged import Observable, Staged, unchanged
from ._study import Estimate, Study, Wanted

GRADIENT = 18  # the purpose of its key
FIRST_BATCH, MOST_UNASKED = 512, 10**7
MOST_VALUES = 2**22
LEAST_ROOM = 0.25  # of the squared tolerance, for the sampling
CHECKING = 1000  # the purposes of the checks' keys begin here, and those of batches at 1


def sensitivity(
    system: AbstractSystem | Callable[[PyTree], AbstractSystem],
    observable: Observable,
    *,
    parameters: Iterable[str] | PyTree = None,
    tolerance: float | None = None,
    samples: int | None = None,
    estimator: str = "auto",
    burn_in: float | None = None,
    key: jax.Array | int | None = None,
) -> Sensitivity:
    """The derivatives of stationary means to a system's parameters, `d E[observable] / d parameter`.

    Where paths contract, the estimator is the pathwise adjoint. In noisy chaos it is the adjoint path-kernel method
    (Ni, arXiv:2503.00718). In chaos without noise it is central differences, or for many parameters the path-kernel
    method under added noise, extrapolated to none and checked against differences. Jumps take differences too.

    Args:
        system: Any system, whose parameters are the floats and arrays in its fields and in its functions' modules. Or a
            function from `parameters` to a system.
        observable: From one state to a number, an array, or a dict of named numbers or arrays.
        parameters: The names of some, by default all. The name of an array or a module stands for all its numbers.
            If `system` is a function, the pytree of values that it takes.
        tolerance: Sample until no standard error is above this.
        samples: How many stretches of path, each ten or more times as long as the system remembers. With `tolerance`,
            the most to take.
        estimator: "auto", "pathwise", "path-kernel", "added-noise" or "differences".
        burn_in: The time to reach the stationary state. By default it is measured.
        key: A JAX key or an integer seed.

    Returns:
        The derivatives `[observable, parameter]`. Their errors cover the sampling, the estimator's own bias, and where
        paths contract the solver's step.
    """
    samples, words = checked_samples(samples), key_words(key, AVERAGE)
    tolerance = None if tolerance is None else arguments.positive("tolerance", tolerance)
    arguments.choice("estimator", estimator, ESTIMATORS)
    if callable(system) and not isinstance(system, AbstractSystem):
        parameters = _as_arrays(parameters)
        effects, chosen = Model.of(system(parameters), required(observable)).effects, Parameters.among(parameters)
        system, observable = Staged.built(system, parameters, observable), unchanged
        model = Model.of(system, observable, also=key)
    else:
        model = Model.of(system, required(observable), also=key)
        effects, chosen = model.effects, Parameters.of(model, parameters)
    if model.traced:
        raise InputError("sensitivity cannot run under jit, vmap or grad. Differentiate jaxresp.average there.")
    if len(effects) * len(chosen.names) > MOST_VALUES:
        raise InputError(
            f"{len(effects):,} observables by {len(chosen.names):,} parameters are too many to keep with their errors. "
            "Choose fewer with parameters=, or take jax.grad of one loss of jaxresp.average."
        )

    def run(model: Model) -> Sensitivity:
        study = Study.of(model, words, arguments.steps("burn_in", burn_in, system.dt))
        wanted = Wanted(chosen.leaves, chosen.elements, np.eye(len(effects), dtype=jnp.result_type(float)))
        name, estimate, count, findings = _sample(study, wanted, estimator, samples, tolerance)
        if estimate.rough.any():
            names = [name for name, rough in zip(chosen.names, estimate.rough.any(axis=0), strict=True) if rough]
            text = (
                f"The average is not smooth in {arguments.listed(names)}, so it may have no derivative there. "
                "The value is its slope over a finite step. Plot jaxresp.average over a range."
            )
            findings = [Finding("not smooth", text, names), *findings]
        level = time_average(study, min(count, SAMPLES))[0] if estimate.level is None else estimate.level
        return Sensitivity(
            value=np.asarray(estimate.value, float),
            sampling_error=np.asarray(estimate.variance**0.5, float),
            bias=np.asarray(estimate.bias, float),
            average=np.asarray(level, float),
            observables=effects,
            parameters=chosen.names,
            estimator=name,
            samples=count,
            groups=len(estimate.scatter),
            findings=tuple(findings),
        )

    return in_enough_precision(model, lambda: Model.of(system, observable, widen=True), run)


def gradient(
    function: Callable[[PyTree, jax.Array], PyTree],
    parameters: PyTree,
    *,
    repeats: int = 16,
    key: jax.Array | int | None = None,
) -> Sensitivity:
    """The gradient of any random function, such as a `response` or a Lyapunov exponent, with its standard error.

    Args:
        function: From `parameters` and a JAX key to a number, an array, or a dict of named ones. It is compiled once.
        parameters: A pytree of numbers and arrays.
        repeats: How many independent keys. The errors come from the scatter between them.
        key: A JAX key or an integer seed.

    Returns:
        The mean derivatives `[value, parameter]`. Their errors cover the sampling alone.
    """
    repeats, names = arguments.count("repeats", repeats, 2), []
    numbers, rest = eqx.partition(_as_arrays(parameters), eqx.is_inexact_array)
    chosen, (leaves, tree) = Parameters.among(numbers), jax.tree.flatten(numbers)
    point, unravel = as_vector(leaves)

    def values(point: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        names[:], found = named_values(function(eqx.combine(tree.unflatten(unravel(point)), rest), key))
        return found, found

    once = jax.jit(jax.jacrev(values, has_aux=True))
    keys = (jax.random.wrap_key_data(key_words(key, GRADIENT, at), impl="threefry2x32") for at in range(repeats))
    slopes, levels = (np.array(part, float) for part in zip(*(once(point, key) for key in keys), strict=True))
    if failed := int((~np.isfinite(slopes).all(axis=(1, 2))).sum()):
        raise NumericalError(f"The gradient is not finite for {failed} of {repeats} keys. A plain call will say why.")
    se = slopes.std(axis=0, ddof=1) / repeats**0.5
    arrays = slopes.mean(axis=0), se, 0 * se, levels.mean(axis=0)
    return Sensitivity(*arrays, tuple(names), chosen.names, "jax.grad", repeats, repeats)


def _as_arrays(parameters: PyTree) -> PyTree:
    """With Python's numbers, whole ones too, as arrays of floats."""
    is_number = lambda leaf: isinstance(leaf, int | float | complex) and not isinstance(leaf, bool)
    parameters = jax.tree.map(lambda leaf: np.asarray(1.0 * leaf) if is_number(leaf) else leaf, parameters)
    if not any(map(eqx.is_inexact_array, jax.tree.leaves(parameters))):
        raise InputError('For a function, parameters must be the values that it takes, as in {"rate": 0.5}.')
    return parameters


def _sample(
    study: Study, wanted: Wanted, name: str, most: int | None, tolerance: float | None
) -> tuple[str, Estimate, int, list[Finding]]:
    """The estimator's name, its estimate, the samples that it took, and any findings."""
    count = most or SAMPLES if tolerance is None else min(FIRST_BATCH, most or FIRST_BATCH)
    name, estimator, estimate = first_sound(study, wanted, name, count, (tolerance or 0) / 3)
    step_error = _step_error(study, estimator, name)
    bias = lambda: np.hypot(estimate.bias, step_error)
    batch = 0
    while tolerance is not None and count != most:
        room = np.maximum(tolerance**2 - bias() ** 2, LEAST_ROOM * tolerance**2)
        if (needed := math.ceil(count * (estimate.variance / room).max())) <= count:
            break
        if most is None and needed > MOST_UNASKED:
            raise InputError(f"This tolerance takes about {needed:.1e} samples. Raise it, or allow them with samples=.")
        total, batch = min(PILOT * math.ceil(1.1 * needed / PILOT), most or math.inf), batch + 1
        # Differences choose their step for the size of the run, so they begin again.
        kept = 0 if name == "differences" else count / total
        more = estimator(study.independent(batch), round(total * (1 - kept)))
        if not np.isfinite(more.value).all():
            raise NumericalError("Some paths blew up, or their derivatives overflowed, in a longer run.")
        estimate, count = _merged(estimate, more, kept), int(total)
    if name == "added-noise":
        estimate = _checked(study, wanted, estimator, estimate, count)
    estimate, findings = estimate._replace(bias=bias()), []
    if tolerance is not None and (estimate.variance + estimate.bias**2).max() > tolerance**2:
        limit = f"with {count:,} samples" if count == most else f"since the bias is up to {estimate.bias.max():.2g}"
        findings.append(Finding("tolerance not reached", f"The tolerance was not reached, {limit}."))
        warnings.warn(findings[-1], stacklevel=5)
    if (step_error > np.maximum(2 * estimate.variance**0.5, 0.01 * np.abs(estimate.value).max())).any():
        text = f"The step dt={study.model.system.dt:g} limits the accuracy. The errors include it. Halve dt."
        findings.append(Finding("coarse step", text))
    return name, estimate, count, findings


def _merged(old: Estimate, new: Estimate, share: float) -> Estimate:
    """With this share of the old."""
    if not share:
        return new
    mix = lambda old, new: None if old is None else share * old + (1 - share) * new
    groups = min(len(old.scatter), len(new.scatter))
    scatter = mix(old.scatter[:groups], new.scatter[:groups])
    return Estimate(mix(old.value, new.value), scatter, mix(old.bias, new.bias), new.rough, mix(old.level, new.level))


def _step_error(study: Study, estimator: Estimator, name: str) -> np.ndarray | float:
    """How far the derivatives clearly move at half the solver's step. Only paths that contract stay close enough."""
    contracts = study.survey.growth.exponent < 0 and name != "added-noise"
    finer = finer_model(study.model, study.starts.pilot, study.survey.memory, 1e-4) if contracts else None
    if finer is None:
        return 0.0
    coarse, fine = (estimator(study._replace(model=model), PILOT) for model in (study.model, finer))
    noise = ((coarse.scatter - fine.scatter) ** 2).sum(axis=0)
    return RICHARDSON * np.nan_to_num(np.maximum((coarse.value - fine.value) ** 2 - 9 * noise, 0)) ** 0.5


def _checked(study: Study, wanted: Wanted, estimator: Estimator, estimate: Estimate, samples: int) -> Estimate:
    """With the share by which differences on the system itself disagree, along the gradient, added to the bias."""
    guide = estimator(study.independent(CHECKING), PILOT).value  # the estimate's own noise would flatter it
    direction = (guide / (np.linalg.norm(guide, axis=1, keepdims=True) + 1e-30)).sum(axis=0)
    numbers = np.asarray(as_vector([study.model.numbers[at] for at in wanted.leaves])[0])
    direction *= max(np.abs(numbers[wanted.elements]).max(), 1) / (np.abs(direction).max() + 1e-30)
    whole = np.zeros(len(numbers))
    whole[wanted.elements] = direction
    check, own = (
        along(study.independent(CHECKING + 1), wanted, whole, min(samples, SAMPLES)),
        estimate.value @ direction,
    )
    noise = ((estimate.scatter @ direction) ** 2).sum(axis=0) + check.variance
    excess = np.maximum((own - check.value) ** 2 - noise, 0) + check.bias**2
    share = np.nan_to_num((excess / (own**2 + noise + 1e-30)) ** 0.5, nan=1.0)
    rough = estimate.rough | check.rough[:, None]
    return estimate._replace(bias=np.hypot(estimate.bias, share[:, None] * estimate.value), rough=rough)
