"""`ridge_theory`: what ridge responses will look like, without drawing a sample."""

import math

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from .. import arguments
from ..arrays import Array
from ..ensemble import is_traced, namespace
from ..errors import InputError, NumericalError
from ..results import Status
from ._equations import Root, table_nodes
from ._network import Decomposition, LinearNetwork, LinkRule, Matrix, decompose
from ._point import Options, plain_points, traced_points
from ._result import RidgeTheory
from ._scores import ScoreDistribution
from ._settings import Sweep, largest_record_penalty, record_inflation, shortest_record

# Beyond this factor from the network's variances, a penalty changes the scale of the result and nothing else.
EXTREME = 1e24


def ridge_theory(
    M: Matrix,
    *,
    samples: ArrayLike,
    penalty: ArrayLike,
    lag: ArrayLike = 1,
    sigma: ArrayLike = 1.0,
    links: LinkRule = "paths",
    record: bool = False,
    approximation: str = "entries",
    entries: bool = True,
) -> RidgeTheory:
    """Predict the ridge response `R = C_t (C_0 + penalty)^-1` of the network `x' = M x + sigma * normal`.

    With `F = M**lag`, `C` the stationary covariance and `S` that of the noise over the lag:

        Lambda * penalty + Tr(I - G) / N = 1        G = (I + Lambda C)^-1        K = G (I - G)
        mean = F (I - G)                            Q = Tr (I - G)^2 / N
        variance[j, i] = (K[i, i] (F K F' + Lambda S)[j, j] + (F K)[j, i]^2) / (N (1 - Q))

    It works under `jax.jit`, `vmap` and `grad`, in `M`, `samples`, `penalty` and `sigma`. There, a failure is the
    result's `.status`. Arrays of `samples`, `penalty` and `lag` broadcast to a sweep on one eigendecomposition.

    Args:
        M: A stable matrix `[effect, cause]`, or a `RandomNetwork`, whose own noise `sigma` then multiplies.
        samples: `N`, the number of independent pairs of states.
        penalty: The paper's `1 / alpha`, in the unit of a variance. Zero is least squares.
        lag: The steps between the states of a pair.
        sigma: The noise's standard deviation, one for each variable, or a matrix that mixes its sources.
        links: The pairs that count as links: "paths" for the non-zero entries of `M**lag`, "direct" for those
            of `M`, a number for the entries of `M**lag` larger than it, or a boolean matrix. Never the diagonal.
        record: The pairs are the overlapping ones of one record. This is refused outside the range of its rule.
        approximation: "entries", or "rows" for the paper's coarser one, with one variance for each effect.
        entries: Whether to keep the matrices `mean`, `variance` and `chi`, which are large in a long sweep.

    Returns:
        The mean and variance of each entry, with the ROC curve and AUC that follow.
    """
    by_rows = arguments.choice("approximation", approximation, ("entries", "rows")) == "rows"
    return predict(decompose(M, sigma), samples, penalty, lag, links, record, by_rows, entries)


def predict(
    decomposition: Decomposition,
    samples: ArrayLike,
    penalty: ArrayLike,
    lag: ArrayLike,
    links: LinkRule = "paths",
    record: bool = False,
    by_rows: bool = False,
    entries: bool = True,
) -> RidgeTheory:
    network = decomposition.network
    size, differentiated = len(network.matrix), is_traced(network)
    settings = Sweep.of(samples, penalty, lag, size)
    if entries:
        settings.check_room(size)
    traced = is_traced(network, settings[:2], jax.device_put(np.float32(0)))
    status = _status_of_settings(network, settings, record)
    options = Options(by_rows, entries, differentiated, table_nodes(network))
    log_penalty, excess = _relative_penalty(settings.penalty, network.unit)
    spectrum = network._replace(
        matrix=None, noise=None, unit=None, covariance=network.covariance if differentiated else None
    )
    results: dict[int, PyTree] = {}
    for steps in np.unique(settings.lag).tolist():
        propagator, chosen = decomposition.propagator(steps, links), np.flatnonzero(settings.lag == steps)
        counts, logs = settings.samples[chosen], log_penalty[chosen]
        inflation = record_inflation(network, counts, steps) if record else np.ones(len(chosen))
        numbers = namespace(counts, logs, inflation).stack([counts, logs, inflation], axis=1)
        fixed = _on_device((spectrum, propagator._replace(noise=propagator.noise.diagonal())))
        points = (traced_points if traced else plain_points)(*fixed, numbers, options)  # type: ignore
        results |= {at: (*point, propagator.links) for at, point in zip(chosen.tolist(), points, strict=True)}
    ordered = [results[at] for at in range(len(results))]
    root, scores, matrices, found = jax.tree.map(lambda *parts: settings.stacked(list(parts)), *ordered)
    shaped = lambda flat: flat.reshape(settings.shape)[()]
    status = namespace(root, status).where(shaped(status) == 0, Status.NOT_CONVERGED * ~root.converged, shaped(status))
    if not traced and status.any():
        raise NumericalError("The self-consistent equation did not converge. Try a less extreme penalty.")
    return _assemble(
        root,
        scores,
        matrices,
        network.unit,
        shaped(excess),
        size,
        samples=shaped(settings.samples),
        penalty=shaped(settings.penalty),
        lag=shaped(settings.lag),
        links=found,
        status=status[()],
    )


def _on_device(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: leaf if is_traced(leaf) else jax.device_put(leaf), tree)


def _status_of_settings(network: LinearNetwork, settings: Sweep, record: bool) -> Array:
    """What a plain call refuses is a status under a transformation."""
    samples, penalty = settings.samples, settings.penalty
    sound = (penalty > 0) | ((penalty == 0) & (samples > len(network.matrix) + 1))
    if record:
        fewest, largest = shortest_record(network), largest_record_penalty(network)
        within = (samples >= fewest * (1 - 1e-6)) & (penalty <= largest * (1 + 1e-6))
        if not is_traced(within) and not within.all():
            raise InputError(
                f"For one record of this network, the theory holds from {math.ceil(fewest * (1 - 1e-6)):,} samples "
                f"up and for a penalty of at most {largest:.3g}. Outside that, use ridge_experiment(record=True)."
            )
        sound = sound & within
    return namespace(sound, network).where(network.status == 0, Status.NOT_CONVERGED * ~sound, network.status)


def _relative_penalty(penalty: Array, unit: Array) -> tuple[Array, Array]:
    """The logarithm of the penalty in the network's unit, within the range of float32, and what lay beyond it."""
    xp = namespace(penalty, unit)
    logarithm = xp.log(penalty + 1e4 * np.finfo(penalty.dtype).tiny) - xp.log(unit)
    within = xp.clip(logarithm, -np.log(EXTREME), np.log(EXTREME))
    return within, logarithm - within


def _assemble(
    root: Root,
    scores: ScoreDistribution,
    matrices: tuple[Array, ...] | None,
    unit: Array,
    excess: Array,
    size: int,
    **given: Array,
) -> RidgeTheory:
    """Undo the kernel's scalings, in float64 if the values are known."""
    xp = namespace(root, given)
    samples, penalty, sound = given["samples"], given["penalty"], xp.where(given["status"] == 0, 1.0, xp.nan)
    root = jax.tree.map(lambda part: part * sound, root)
    # As the penalty vanishes, the shrinkage goes with it, with its root or not at all, as N is over, at or under d.
    power = xp.where(excess > 0, 1, (1 + xp.sign(samples - size)) / 2)
    log_shrinkage = root.log_shrinkage + power * excess
    log_scale = -xp.logaddexp(0, log_shrinkage)
    growth = xp.where((samples == size) & (excess < 0), xp.exp(-xp.minimum(excess, 0) * (samples == size) / 2), 1)
    kept = dict.fromkeys(("mean", "variance", "chi"))
    if matrices is not None:
        scale, wider = xp.exp(log_scale)[..., None, None], growth[..., None, None]
        mean, variance, chi = matrices
        kept = {"mean": mean * scale, "variance": variance * (scale**2 * wider), "chi": chi * (scale**2 * wider)}
    with np.errstate(over="ignore", divide="ignore"):
        self_energy = xp.exp(-log_shrinkage - xp.log(unit))
        used = root.used * xp.exp(-xp.maximum(excess, 0))
        return RidgeTheory(
            self_energy=xp.where(penalty == 0, xp.inf, self_energy)[()],
            gamma=xp.where(penalty == 0, used / (1 - used), used / (self_energy * penalty + (penalty == 0)))[()],
            q=root.q,
            delta=root.delta * growth,
            scores=ScoreDistribution(
                scores.levels + (log_scale + xp.log(growth) / 2)[..., None], scores.above * sound[..., None, None]
            ),
            **kept,
            **given,
        )
