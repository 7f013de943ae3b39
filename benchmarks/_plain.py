"""Each verb as a user would write it: `jit` of `scan` of `vmap` of the system's own step, with no checks or errors."""

import jax
import jax.numpy as jnp
from jax import lax


def evolve(system, states, key, steps, step=None):
    """`[..., path, state]`, whose leading axes share their noise."""
    step = step or jnp.vectorize(system.step, signature="(n),(m)->(n)")
    paths = jax.tree.leaves(states)[0].shape[-2]
    if not system.noise_size:
        return lax.scan(lambda states, _: (step(states, jnp.zeros((paths, 0))), None), states, length=steps)[0]
    one = lambda states, key: (step(states, jax.random.normal(key, (paths, system.noise_size))), None)
    return lax.scan(one, states, jax.random.split(key, steps))[0]


def scattered(system, key, paths):
    origin = jnp.asarray(system.origins, float)[0]
    return origin * (1 + 1e-3 * jax.random.uniform(key, (paths, len(origin))))


def stationary(system, key, paths, rounds, burn_in, gap):
    nudge, early, late = jax.random.split(key, 3)
    states = evolve(system, scattered(system, nudge, paths), early, burn_in)
    later = lambda states, key: (evolve(system, states, key, gap),) * 2
    return jnp.concatenate([states, *lax.scan(later, states, jax.random.split(late, rounds - 1))[1:]], axis=None)


def response(system, key, starts, push, kick, lags, stride):
    def lag(pair, key):
        pair = evolve(system, pair, key, stride)
        return pair, (pair[0] - pair[1])[:, : len(push)].mean(axis=0) / (2 * kick)

    starts = starts.reshape(-1, system.origins.shape[1])
    pair = jnp.stack([jax.vmap(system.kick, (0, None))(starts, size * push) for size in (kick, -kick)])
    return lax.scan(lag, pair, jax.random.split(key, lags))[1]


def simulate(system, key, paths, rows):
    def row(states, key):
        noise = jax.random.normal(key, (paths, system.noise_size)) if system.noise_size else jnp.zeros((paths, 0))
        return jax.vmap(system.step)(states, noise), states[:, : len(system.names)]

    return lax.scan(row, scattered(system, key, paths), jax.random.split(key, rows))[1]


def lyapunov(system, key, paths, count, burn_in, intervals, stride):
    """Benettin's method."""

    def one(state, vectors, noise):
        along = lambda vector: jax.jvp(lambda state: system.step(state, noise), (state,), (vector,))
        return jax.vmap(along, 1, (None, 1))(vectors)

    def interval(carry, key):
        states, vectors = evolve(system, carry, key, stride, lambda carry, noise: jax.vmap(one)(*carry, noise))
        vectors, triangle = jnp.linalg.qr(vectors)
        return (states, vectors), jnp.log(jnp.abs(jnp.diagonal(triangle, axis1=1, axis2=2))).mean(axis=0)

    nudge, early, first, late = jax.random.split(key, 4)
    states = evolve(system, scattered(system, nudge, paths), early, burn_in)
    carry = states, jax.random.normal(first, (*states.shape, count))
    return lax.scan(interval, carry, jax.random.split(late, intervals))[1].mean(axis=0) / (stride * system.dt)
