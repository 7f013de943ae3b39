"""`optimal_forcing` of a system whose response is too large to form."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PyTree

from .. import arguments
from ..arrays import Array
from ..dynamics import AbstractSystem, key_words
from ..ensemble import PILOT, Lanes, Model, Pack, find_starts, in_enough_precision, kernel
from ..errors import InputError, NumericalError
from ..interventions import response
from ..results import OptimalForcing, leading_pattern, noisy_pattern
from ._staged import Observable

FORCING = 19  # the purpose of its key
PATHS_AT_ONCE = 16


def optimal_forcing(
    system: AbstractSystem,
    lag: float,
    *,
    observable: Observable | None = None,
    samples: int = PILOT,
    start: PyTree = None,
    burn_in: float | None = None,
    key: jax.Array | int | None = None,
) -> OptimalForcing:
    """The unit kick to all variables that moves the mean effects most at one lag, without forming the response.

    Lanczos's method finds the leading singular vector from mean tangent and adjoint products, so the cost grows only
    as that of a step. The gain is then measured by `response` on other samples, so that their noise cannot inflate it.

    Args:
        system: Any system whose step and observable have derivatives.
        lag: The time after the kick. In chaos, up to about a Lyapunov time.
        observable: From one state to the effects, as in `response`. By default the variables.
        samples: How many starts, for the search and again for the gain.
        start: States along a leading axis, in place of a burn-in. One gives the singular vector of that path.
        burn_in: The time to reach the stationary state. By default it is measured.
        key: A JAX key or an integer seed.

    Returns:
        The pattern over the variables, which `system.unflatten` gives the shape of `x0`, and its gain.
    """
    from scipy.sparse.linalg import LinearOperator

    model, words = Model.of(system, observable, also=(key, start)), key_words(key, FORCING)
    steps, samples = arguments.time_grid("lag", lag, None, system.dt)[0], arguments.count("samples", samples, 2, 2**20)
    if model.traced:
        raise InputError("optimal_forcing cannot run under jit, vmap or grad.")
    if not model.smooth:
        raise InputError("This model has jumps, which tangents miss. Use jaxresp.response(...).optimal_forcing(lag).")

    def search(model: Model) -> tuple[np.ndarray, float]:
        starts = find_starts(system, model, words, start, arguments.steps("burn_in", burn_in, system.dt))
        count = min(samples, starts.pool) if starts.given and not system.noise_size else samples
        width = min(count, PATHS_AT_ONCE)
        paths = np.arange(math.ceil(count / width) * width, dtype=np.uint32)
        states = np.asarray(starts.settled(model, words, paths))
        side = math.isqrt(steps - 1) + 1
        times = np.minimum(np.arange(side**2, dtype=np.uint32), steps).reshape(side, side)
        shared = model, words, states.T.reshape(-1, width, len(states)), times, np.uint32(steps)
        causes = np.asarray(system.scaling.scale)
        effects = causes if observable is None else np.ones(len(model.effects))

        def product(function: kernel, vector: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
            found = after * np.asarray(function(*shared, (before * vector.ravel()).astype(states.dtype)), float)
            if not np.isfinite(found).all():
                raise NumericalError("The tangents overflowed or are undefined at this lag. Shorten it.")
            return found

        forward = lambda vector: product(_forward, vector, 1 / causes, effects)
        backward = lambda vector: product(_backward, vector, effects, 1 / causes)
        if not forward(np.random.default_rng(0).standard_normal(len(causes))).any():
            return np.eye(1, len(causes))[0], 0.0
        pattern = leading_pattern(LinearOperator((len(effects), len(causes)), forward, backward, dtype=float))  # type: ignore
        return pattern, float(np.linalg.norm(forward(pattern)))

    pattern, apparent = in_enough_precision(model, lambda: Model.of(system, observable, widen=True), search)
    settings = {"observable": observable, "samples": samples, "start": start, "burn_in": burn_in, "key": key}
    span = steps * system.dt
    gain = response(system, span, every=span, causes={"pattern": pattern}, **settings).optimal_forcing(span)
    findings = noisy_pattern(apparent, gain.gain + 2 * gain.se) or gain.findings
    return OptimalForcing(pattern, gain.gain, gain.se, gain.change, span, system.names, model.effects, findings)


def _mean_effects(model: Model, words: Array, states: Array, times: Array, steps: Array, push: Array) -> Array:
    """Over `[batch, path, state]`. `times` is square, so that reverse mode keeps only two of its rows of states."""
    lanes, width = Lanes(model, most_operations=0, reverse=True), states.shape[1]

    @jax.checkpoint
    def batch(total: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        stream = lanes.stream(words, 0, item[0] * width + jnp.arange(width, dtype=jnp.uint32))

        @jax.checkpoint
        def step(states: Pack, time: Array) -> tuple[Pack, None]:
            return lax.cond(time < steps, lambda: lanes.step(states, lanes.noise(stream, time)), lambda: states), None

        row = jax.checkpoint(lambda states, times: (lax.scan(step, states, times)[0], None))
        ends = lax.scan(row, lanes.kick(lanes.pack(item[1].T), push), times)[0]
        return total + lanes.read(ends).mean(axis=1), None

    items = jnp.arange(len(states), dtype=jnp.uint32), states
    return lax.scan(batch, jnp.zeros(len(model.effects)), items)[0] / len(states)


@kernel
def _forward(model: Model, *arguments: Array) -> Array:
    *shared, push = arguments
    return jax.jvp(lambda push: _mean_effects(model, *shared, push), (0 * push,), (push,))[1]  # type: ignore


@kernel
def _backward(model: Model, *arguments: Array) -> Array:
    *shared, weights = arguments
    zero = jnp.zeros(len(model.system.names))
    return jax.grad(lambda push: (weights * _mean_effects(model, *shared, push)).sum())(zero)  # type: ignore
