"""Sensitivities against long central differences: their values, cost, memory and the coverage of their errors."""

import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxresp as jxr

from ._timing import whole_process


class Drift96(eqx.Module):
    forcing: jax.Array

    def __call__(self, x):
        return (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1) - x + self.forcing - 0.01 * x**2


class Noise96(eqx.Module):
    strength: float

    def __call__(self, x):
        return self.strength + jnp.exp(-x @ x / 2)


class Closure96(eqx.Module):
    """With a network of 40 * 12 * 2 + 40 = 1,000 weights, and one more number."""

    inner: jax.Array
    outer: jax.Array
    forcing: jax.Array
    gain: float = 0.5

    def __call__(self, x):
        return Drift96(self.forcing)(x) + self.gain * self.outer @ jnp.tanh(self.inner @ x)


START = 2 + 4 * np.sin(np.arange(40) ** 2)
lorenz96 = lambda forcing, strength=2.0: jxr.SDE(Drift96(forcing), Noise96(strength), START, dt=0.01)
mean_square = lambda x: jnp.mean(x**2)


def cpu(function):
    began = time.process_time()
    return function(), time.process_time() - began


def shown(values, errors):
    return ", ".join(f"{v:.4f} +- {e:.4f}" for v, e in zip(np.ravel(values), np.ravel(errors), strict=True))


def long_differences(build, observable, point, steps, samples, keys=16):
    """Three-point differences of `average`, with common random numbers: the means and errors `[effect, parameter]`."""
    mean = lambda point, key: np.ravel(jxr.average(build(point), observable, samples=samples, key=key))
    shifts = [shift for shift in np.diag(steps) if shift.any()]
    slopes = np.array(
        [[(mean(point + h, k) - mean(point - h, k)) / (2 * h.sum()) for h in shifts] for k in range(keys)]
    )
    return slopes.mean(axis=0).T, slopes.std(axis=0, ddof=1).T / keys**0.5


@jax.jit
def plain_means(forcing, strength, key):
    """What a user would write: Heun's steps on 256 paths, 3 time units to settle and 40 to average."""
    drift, noise = jax.vmap(Drift96(forcing)), jax.vmap(Noise96(strength))

    def step(x, key):
        shocked = x + noise(x)[:, None] * 0.1 * jax.random.normal(key, x.shape)
        x = shocked + 0.005 * (drift(x) + drift(shocked + 0.01 * drift(x)))
        return x, (x**2).mean(axis=1)

    return jax.lax.scan(step, jnp.tile(START, (256, 1)), jax.random.split(key, 4300))[1][300:].mean(axis=0)


def plain_slope(forcing, strength, keys):
    sides = lambda key: [plain_means(8 + s * forcing, 2 + s * strength, jax.random.key(key)) for s in (1, -1)]
    slopes = np.concatenate([np.subtract(*sides(key)) for key in range(keys)]) / (2 * (np.max(forcing) + strength))
    return slopes.mean(), slopes.std() / len(slopes) ** 0.5


def noisy_lorenz96():
    result, seconds = cpu(lambda: jxr.sensitivity(lorenz96(8.0), mean_square, tolerance=0.04))
    print(f"noisy Lorenz-96, {result.estimator}: {shown(result.value, result.se)} in {seconds:.1f} s")
    plain = np.array([plain_slope(np.full(40, 0.5), 0.0, 4), plain_slope(np.zeros(40), 0.25, 6)])
    print(f"  differences in plain JAX: {shown(*plain.T)}")
    system, truth = lorenz96(np.full(40, 8.0)), plain[0, 0] / 40
    run = lambda **how: jxr.sensitivity(system, mean_square, parameters="forcing", **how)
    cold = cpu(lambda: run(samples=256))[1]
    for share in (0.1, 0.033):
        result, seconds = cpu(lambda share=share: run(tolerance=share * truth))
        errors = result.value / truth - 1
        print(
            f"  40 forcings, se at most {share:.1%}: {seconds:.1f} s and {cold:.1f} s to compile; "
            f"rms error {errors.std():.1%} about {errors.mean():+.1%}, largest {abs(errors).max():.1%}"
        )
    price, one = seconds * (result.se**2).mean(), np.eye(40)[0]
    own = lambda: jxr.sensitivity(system, mean_square, parameters="forcing[0]", estimator="differences", samples=4096)
    peers = {
        "a plain JAX loop, step 1": lambda: plain_slope(one, 0.0, 1)[1],
        'estimator="differences"': lambda: own().se.item(),
        "two calls of average, step 1": lambda: long_differences(
            lorenz96, mean_square, np.full(40, 8.0), one, 512, keys=32
        )[1].item(),
    }
    for name, peer in peers.items():
        peer()
        error, seconds = cpu(peer)
        print(f"    at equal error, {name} takes {40 * seconds * error**2 / price:.0f} times as long")


def many_parameters():
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((12, 40)) / 20, generator.standard_normal((40, 12)) / 4
    system = jxr.SDE(Closure96(*weights, np.full(40, 8.0)), 2.0, START, dt=0.01)
    for names in (["gain"], ["inner", "outer", "forcing"]):
        run = lambda names=names: jxr.sensitivity(system, mean_square, parameters=names)
        (result, cold), (_, warm) = cpu(run), cpu(run)
        print(f"{len(result.parameters):,} parameters, {result.estimator}: {warm:.2f} s, at first {cold:.1f} s")


def memory():
    program = "from benchmarks.study_sensitivity import *; jxr.sensitivity(lorenz96(8.0), mean_square, samples={})"
    for samples in (1024, 16384):
        print(f"{samples:,} samples of Lorenz-96: {whole_process(program.format(samples))[1]:.2f} GB")


def covered(name, build, observable, point, truth, error=0.0):
    results, seconds = cpu(
        lambda: [jxr.sensitivity(build, observable, parameters=point, key=key) for key in range(100)]
    )
    hits = np.array([(low <= truth) & (truth <= high) for low, high in (result.interval() for result in results)])
    values, errors = (np.array([getattr(result, part) for result in results]) for part in ("value", "se"))
    print(
        f"{name}, {results[0].estimator}, {seconds / 100:.2f} s a call: 95% intervals cover {hits.mean():.3f}, "
        f"each {hits.mean(axis=0).ravel()}; {sum(bool(result.findings) for result in results)} have findings\n"
        f"  reference {shown(truth, error + 0 * truth)}\n  mean and se {shown(values.mean(0), np.median(errors, 0))}",
        flush=True,
    )


def by_quadrature(potential, point):
    """The derivatives of the mean and the mean square under the density exp(-2 potential / noise^2)."""
    x = np.linspace(-5, 5, 4001)
    means = lambda p: np.average([x, x**2], axis=1, weights=np.exp(-2 * potential(x, p) / p[-1] ** 2))
    return np.array([means(point + h) - means(point - h) for h in 1e-5 * np.eye(len(point))]).T / 2e-5


def coverage_with_noise():
    moments = lambda x: {"mean": x[0], "square": x[0] ** 2}
    for name, potential, point in [
        ("Ornstein-Uhlenbeck", lambda x, p: p[0] * x**2 / 2 - p[1] * x, np.array([1, 0.5, 0.5])),
        ("double well", lambda x, p: x**4 / 4 - p[0] * x**2 / 2 - p[1] * x, np.array([1, 0.05, 0.5])),
    ]:
        force = jax.grad(lambda x, p, potential=potential: -potential(x, p).sum())
        build = lambda p, force=force: jxr.SDE(lambda x: force(x, p), p[2], [1.0], dt=0.01)
        covered(name, build, moments, point, by_quadrature(potential, point))


def coverage_in_chaos():
    lorenz, height = lambda p: jxr.systems.Lorenz63(*p), lambda x: x[2]
    result, seconds = cpu(lambda: jxr.sensitivity(jxr.systems.Lorenz63(), height))
    print(f"Lorenz-63, first call: {shown(result.value, result.se)} in {seconds:.1f} s")
    point = np.array([10, 28, 8 / 3])
    covered("Lorenz-63", lorenz, height, point, *long_differences(lorenz, height, point, [0.5, 1, 0.08], 4096))


class Ikeda(eqx.Module):
    p: jax.Array

    def __call__(self, z):
        return self.p[0] + self.p[1] * z * jnp.exp(0.4j - 6j / (1 + abs(z) ** 2))


class Chen(eqx.Module):
    p: jax.Array

    def __call__(self, state):
        (x, y, z), (a, b, c) = state, self.p
        return jnp.stack([a * (y - x), (c - a - z) * x + c * y, x * y - b * z])


class ShimizuMorioka(eqx.Module):
    p: jax.Array

    def __call__(self, state):
        (x, y, z), (alpha, damping) = state, self.p
        return jnp.stack([y, x - damping * y - x * z, x**2 - alpha * z])


def coverage_held_out():
    """Ikeda's map and the Shimizu-Morioka flow are held out. Chen's mean has no derivative, and should be flagged."""
    ikeda, power = lambda p: jxr.Map(Ikeda(p), np.array([0.1 + 0j]), noise=0.05), lambda z: abs(z[0]) ** 2
    point = np.array([1.0, 0.7])
    covered("noisy Ikeda map", ikeda, power, point, *long_differences(ikeda, power, point, [0.01, 0.005], 2**18))
    flow, point = lambda p: jxr.ODE(ShimizuMorioka(p), [0.1, 0.1, 0.5], dt=0.1), np.array([0.45, 0.9])
    height = lambda x: x[2]
    covered("Shimizu-Morioka", flow, height, point, *long_differences(flow, height, point, [0.01, 0.02], 4096))
    chen = lambda p: jxr.ODE(Chen(p), [-3.0, 2.0, 20.0], dt=0.004)
    point = np.array([35.0, 3.0, 28.0])
    covered("Chen's flow", chen, height, point, *long_differences(chen, height, point, [0.25, 0.1, 0.15], 4096))


def main():
    coverage_in_chaos()
    coverage_with_noise()
    coverage_held_out()
    noisy_lorenz96()
    many_parameters()
    memory()
