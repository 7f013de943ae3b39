"""Four verbs on eighteen unlike models, beside plain JAX on the same steps, in CPU seconds of one core.

`python -m benchmarks.speed_models graph spectral response` runs only the models and the tasks that it names.
"""

import math
import sys
import time
import warnings

import jax
import numpy as np

import jaxresp as jxr
from jaxresp.dynamics import key_words
from jaxresp.ensemble import Model, Sampling, find_starts

from . import _plain as plain
from ._models import HELD_OUT, TUNED
from ._timing import one_core

LAGS, KICK, KEY = 5, 0.01, np.zeros(2, np.uint32)
CLOCK = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
SCALE = 1 if jax.default_backend() == "cpu" else 64


def response(case):
    """Central kicks in one variable, after a burn-in. The peer takes as many starts, as far apart, on each path."""
    system, samples = case.system(case.parameters), case.samples * SCALE
    horizon, push = case.horizon * system.dt, np.eye(len(system.names))[0]
    settings = {"causes": {"push": push}, "kick": KICK, "burn_in": case.burn_in * system.dt}
    yield lambda: jxr.response(system, horizon, every=horizon / LAGS, samples=samples, **settings).value
    gap = find_starts(system, Model.of(system), key_words(0, 11), None, case.burn_in).gap
    sampling = Sampling(samples)

    def peer(key):
        starts = plain.stationary(system, key, sampling.paths, sampling.rounds, case.burn_in, gap)
        return plain.response(system, key, starts, push, KICK, LAGS, case.horizon // LAGS)

    yield compiled(peer, KEY)


def simulate(case):
    """Every step of up to 1,000 paths, as a NumPy array."""
    system = case.system(case.parameters)
    paths = int(np.clip(4096 // len(system.names), 8, 1000))
    yield lambda: jxr.simulate(system, 1000 * system.dt, trajectories=paths, start=origin(system)).values
    yield compiled(lambda key: plain.simulate(system, key, paths, 1001), KEY)


def lyapunov(case):
    """Two exponents. The peer takes as many paths and steps, and orthonormalises as often."""
    system, found = case.system(case.parameters), []
    count, steps = min(2, system.origins.shape[1]), max(1000, case.horizon * case.samples // 512)
    settings = {"count": count, "duration": steps * system.dt, "burn_in": case.burn_in * system.dt}
    yield lambda: found.append(jxr.lyapunov(system, **settings))
    paths, stride = len(found[0].finite_time), max(1, round(found[0].window / system.dt / 4))
    intervals = math.ceil(1.25 * steps / stride)
    yield compiled(lambda key: plain.lyapunov(system, key, paths, count, case.burn_in, intervals, stride), KEY)


def gradient(case):
    """Of the response from given starts, in every parameter."""
    system, samples = case.system(case.parameters), case.samples // 4 * SCALE
    size, stride = len(system.names), case.horizon // LAGS
    first = np.asarray(system.origins, np.float32)[:1] * (1 + np.linspace(0, 0.01, samples, dtype=np.float32)[:, None])
    push, visible = np.eye(size)[0], system.scaling.undo(first[:, :size])

    def ours(parameters):
        settings = {"causes": {"push": push}, "kick": KICK, "start": visible, "samples": samples}
        result = jxr.response(case.system(parameters), case.horizon * system.dt, every=stride * system.dt, **settings)
        return result.value[-1, 0, 0]

    def peer(parameters, first):
        return plain.response(case.system(parameters), KEY, first, push, KICK, LAGS, stride)[-1, 0]

    yield compiled(jax.grad(ours), case.parameters)
    yield compiled(jax.grad(peer), case.parameters, first)


def origin(system):
    return system.scaling.undo(np.asarray(system.origins)[:1, : len(system.names)])


def compiled(function, *arguments):
    function = jax.jit(function)
    return lambda: jax.device_get(function(*arguments))


def first_and_warm(call):
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.3 and len(times) < 6):
        began = CLOCK()
        call()
        times.append(CLOCK() - began)
    return times[0], min(times[1:])


TASKS = [response, simulate, lyapunov, gradient]


def main(names=()):
    named = lambda options: [each for each in options if each.__name__ in names] or options
    warnings.simplefilter("ignore")
    jxr.simulate(jxr.Map(lambda x: x / 2, [1.0]), 1)  # imports, and the compiler's own start
    found = {}
    with one_core():
        for model in named(TUNED + HELD_OUT):
            case = model()
            for task in named(TASKS):
                jax.clear_caches()
                (first, warm), (plain_first, plain_warm) = map(first_and_warm, task(case))
                found.setdefault((task, model in HELD_OUT), []).append((plain_warm / warm, first / plain_first))
                print(
                    f"{model.__name__:19}{task.__name__:9} warm {warm:6.3f} s, plain {plain_warm:6.3f} s: "
                    f"{plain_warm / warm:5.2f}x as fast; first {first:5.2f} s, plain {plain_first:5.2f} s: "
                    f"{first / plain_first:4.2f}x as long",
                    flush=True,
                )
    for (task, held_out), ratios in found.items():
        (speed, delay), (slowest, latest) = np.exp(np.log(ratios).mean(axis=0)), np.transpose(ratios)
        print(
            f"{task.__name__}, {len(ratios)} {'held out' if held_out else 'tuned on'}: geometric mean {speed:.2f}x as "
            f"fast, least {slowest.min():.2f}x; first call {delay:.2f}x as long, most {latest.max():.2f}x"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
