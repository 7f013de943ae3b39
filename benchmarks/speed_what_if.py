"""Scenarios beside the same paired paths in plain JAX, and each question on a fit of a real record. In CPU seconds."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxresp as jxr

from ._timing import SHARED, compare, cpu_seconds, one_core

SAMPLES, STEPS, DT = 10_000, 400, 0.01
FIELDS = {
    "quartic chain": (3, lambda x: x - 4 * x**3 + jnp.array([x[1], x[0] + x[2], x[1]])),
    "Lorenz-96, 40": (40, lambda x: (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + 8),
    "network, 100": (100, lambda x: jnp.tanh(np.cos(np.arange(1e4, dtype="f4") ** 2).reshape(100, 100) / 8 @ x) - x),
}


def plain(field, size):
    """Heun's steps for a free and a held copy of each path, with their means and variances."""

    def heun(state, shock, free):
        first = free * field(state)
        return state + free * shock + DT / 2 * (first + free * field(state + free * shock + DT * first))

    def step(pair, key):
        shocks, each = DT**0.5 * jax.random.normal(key, pair[0].shape), jax.vmap(heun, (0, 0, None))
        pair = each(pair[0], shocks, 1.0), each(pair[1], shocks, jnp.arange(size) > 0)
        return pair, [(own.mean(axis=0), own.var(axis=0)) for own in (pair[1], pair[1] - pair[0])]

    start = jnp.zeros((SAMPLES, size))
    run = jax.jit(lambda key: jax.lax.scan(step, (start, start.at[:, 0].set(1)), jax.random.split(key, STEPS))[1])
    return lambda: jax.block_until_ready(run(jax.random.key(0)))


def main():
    with one_core():
        for name, (size, field) in FIELDS.items():
            system, peer = jxr.SDE(field, 1.0, np.zeros(size), dt=DT), plain(field, size)
            ours = lambda own=system: jxr.intervene(
                own, STEPS * DT, hold={"x0": 1}, history=own.origins, samples=SAMPLES
            )
            for call in ("first call", "warm"):
                compare(f"intervene, {name}, {call}", cpu_seconds(ours, 1), plain=cpu_seconds(peer, 1))
        if (path := SHARED / "data/climate/xro_indices.csv").exists():
            analysis = jxr.analyze(record := jxr.read(path), horizon=24)
            calls = {
                "mediation": lambda: jxr.response(analysis.model, 24, hold=["IOB"], causes=["Nino34"]),
                "scenario": lambda: jxr.intervene(analysis.model, 24, hold={"Nino34": 2}),
                "scenario from the end": lambda: jxr.intervene(analysis.model, 24, hold={"Nino34": 2}, history=record),
                "counterfactual": lambda: analysis.counterfactual(hold={"Nino34": 0}),
            }
            for name, call in calls.items():
                print(
                    f"ocean indices, {name}: {cpu_seconds(call, 1):.2g} s, then {cpu_seconds(call, 1):.2g} s",
                    flush=True,
                )
