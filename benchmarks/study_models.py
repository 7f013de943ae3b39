"""Models that strain the defaults: how long a refusal takes, and a stiff and a delay equation beside plain JAX.

Times are the processor's, compilation included unless they are called warm.
"""

import time
import warnings

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import jaxresp as jxr


def robertson(y):
    slow, middle, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return jnp.array([middle - slow, slow - middle - fast, fast])


def processor_seconds(function):
    began = time.process_time()
    result = jax.block_until_ready(function())
    return time.process_time() - began, result


STIFF = lambda dt: jxr.ODE(robertson, [0.9, 2.5e-5, 0.1], dt=dt, solver=diffrax.Kvaerno5(), rtol=1e-6)
ENERGY = lambda x: {"energy": jnp.mean(x**2)}
HOPELESS = {
    "unlike wells with rare hops": lambda: jxr.response(jxr.SDE(lambda x: x - x**3 + 0.1, 0.1, [1.0], dt=0.02), 1),
    "the square of a random walk": lambda: jxr.response(jxr.Map(lambda x: x, [0.0], noise=1.0), 1, observable=ENERGY),
    "algebraic decay": lambda: jxr.response(jxr.ODE(lambda x: -(x**3), [1.0], dt=0.01), 1),
    "a drifting field of 1,000": lambda: jxr.response(
        jxr.SDE(lambda u: jnp.roll(u, 1) - u + 0.01, 0.3, np.zeros(1000), dt=0.05), 1, causes=["x0"], observable=ENERGY
    ),
    "Robertson without start=": lambda: jxr.response(STIFF(0.05), 10),
    "an exponent to 1e-7": lambda: jxr.lyapunov(jxr.systems.Lorenz63(), tolerance=1e-7).exponents,
}


def refusals():
    def outcome(call):
        try:
            with warnings.catch_warnings(action="ignore"):
                return call()
        except jxr.NumericalError as error:
            return str(error)[:50]

    for name, call in HOPELESS.items():
        print("{}: {:.1f} s, {}".format(name, *processor_seconds(lambda: outcome(call))), flush=True)  # noqa: B023


def stiff():
    for dt in (5, 0.001):
        run = lambda: jxr.response(STIFF(dt), 10, every=5, start=[0.9, 2.5e-5, 0.1], causes=["x0"]).value[-1, :, 0]  # noqa: B023
        (first, value), (warm, _) = processor_seconds(run), processor_seconds(run)
        print(f"Robertson's tangent, rows {dt} apart: first {first:.1f} s, warm {warm:.2f} s, {value}", flush=True)


def delay():
    rate = lambda x, old: 0.2 * old / (1 + old**10) - 0.1 * x
    system = jxr.DDE(lambda x, past: rate(x, past[0]), [1.2], delays=[17], dt=0.1)

    def heun(past, _):
        slope = rate(past[0], past[170])
        return jnp.concatenate([past[:1] + 0.05 * (slope + rate(past[0] + 0.1 * slope, past[169])), past[:-1]]), None

    shifted = jax.jit(jax.vmap(lambda past: jax.lax.scan(heun, past, length=100_000)[0]))
    ours = lambda: jxr.simulate(system, 10_000, every=100, trajectories=256).values
    times = [
        min(processor_seconds(run)[0] for _ in range(3)) for run in (ours, lambda: shifted(jnp.full((256, 171), 1.2)))
    ]
    print("Mackey-Glass, 256 paths, warm: RK4 on a ring {:.2f} s, Heun on a shift buffer {:.2f} s".format(*times))


def main():
    refusals()
    stiff()
    delay()
