"""Unlike models, written as their owners would write them. Each makes a `Case`."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxresp as jxr


class Case(NamedTuple):
    system: Callable  # of the parameters, which a gradient is taken in
    parameters: object
    burn_in: int  # steps
    horizon: int  # steps
    samples: int  # about half a second of plain JAX


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def laplacian(u):
    return jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u


def double_well():
    return Case(lambda a: jxr.SDE(lambda x: a * x - x**3, 0.7, [1.0], dt=0.01), 1.0, 2000, 500, 2**17)


def quartic_chain():
    return Case(lambda r: jxr.systems.QuarticChain(r, dt=0.01), 2.5, 2000, 500, 2**15)


def lorenz63():
    return Case(lambda r: jxr.systems.Lorenz63(r=r), 28.0, 4000, 400, 2**16)


def mean_field_phases():
    def drift(coupling):
        return lambda x: normal(30) / 2 + coupling * (jnp.exp(1j * x).mean() * jnp.exp(-1j * x)).imag

    return Case(lambda k: jxr.SDE(drift(k), 0.4, normal(30, seed=1), dt=0.05), 1.5, 200, 40, 2**12)


def shift_buffer():
    """Mackey-Glass by Heun's rule, with the history shifted by hand."""

    def step(gain):
        rate = lambda x, old: gain * old / (1 + old**10) - 0.1 * x

        def heun(u):
            slope = rate(u[0], u[170])
            return jnp.concatenate([u[:1] + 0.05 * (slope + rate(u[0] + 0.1 * slope, u[169])), u[:-1]])

        return heun

    return Case(lambda gain: jxr.Map(step(gain), np.full(171, 1.2)), 0.2, 10_000, 500, 2**13)


def spectral():
    """Kuramoto-Sivashinsky, by exponax."""
    import exponax

    stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 22.0, 32, 0.25, order=4)
    wave = np.sin(np.arange(32) * np.pi / 8)[None] + 0.5 * np.cos(np.arange(32) * np.pi / 16)
    return Case(lambda gain: jxr.Map(lambda u: gain * stepper(u), wave), 1.0, 600, 40, 2**11)


def stencil():
    """A stochastic Allen-Cahn field."""
    drift = lambda mass: lambda u: laplacian(u) - mass * u - u**3
    return Case(lambda mass: jxr.SDE(drift(mass), 0.5, np.zeros((32, 32)), dt=0.05), 0.3, 100, 25, 2**10)


def graph():
    """Phases, coupled along the edges of a sparse graph."""
    source, target = np.random.default_rng(0).integers(100, size=(2, 400))

    def drift(coupling):
        return lambda x: normal(100) / 4 + coupling * jax.ops.segment_sum(jnp.sin(x[source] - x[target]), target, 100)

    return Case(lambda k: jxr.SDE(drift(k), 0.3, np.zeros(100), dt=0.05), 0.5, 100, 20, 2**11)


def all_pairs():
    """Soft particles in a trap."""

    def force(charge, x):
        apart = x[:, None] - x[None]
        return charge * (apart * ((apart**2).sum(-1, keepdims=True) + 0.1) ** -1.5).sum(1) - x

    return Case(lambda q: jxr.SDE(lambda x: force(q, x), 0.3, normal(16, 2), dt=0.02), 0.1, 200, 25, 2**11)


class Residual(eqx.Module):
    layers: list

    def __call__(self, x):
        hidden = x
        for layer in self.layers[:-1]:
            hidden = jnp.tanh(layer(hidden))
        return 0.7 * x + 0.5 * self.layers[-1](hidden)


def network(layer, widths, x0, samples):
    keys = jax.random.split(jax.random.key(0), len(widths))
    weights = Residual([layer(*sizes, key=key) for *sizes, key in zip(widths, widths[1:], keys, strict=False)])
    return Case(lambda weights: jxr.Map(weights, x0, noise=0.3), weights, 40, 20, samples)


def dense_network():
    return network(eqx.nn.Linear, [8, 64, 64, 8], np.zeros(8), 2**15)


def convolutional():
    layer = lambda *sizes, key: eqx.nn.Conv1d(*sizes, 5, padding=2, padding_mode="CIRCULAR", key=key)
    return network(layer, [1, 8, 8, 1], np.zeros((1, 32)), 2**11)


def lorenz96():
    return Case(lambda forcing: jxr.systems.Lorenz96(400, forcing), 8.0, 500, 50, 2**10)


def surrogate():
    """SINDy, fitted to the quartic chain."""
    record = jxr.simulate(jxr.systems.QuarticChain(dt=0.01), 1000, every=0.1)
    weights, rest = eqx.partition(jxr.surrogates.SINDy.fit(record, draws=0), eqx.is_inexact_array)
    return Case(lambda weights: eqx.combine(weights, rest), weights, 50, 30, 2**14)


def hodgkin_huxley():
    def drift(current, state):
        v, m, h, n = state
        gate = lambda x, opening, closing: opening * (1 - x) - closing * x
        return jnp.array([
            current - 120 * m**3 * h * (v - 50) - 36 * n**4 * (v + 77) - 0.3 * (v + 54.4),
            gate(m, 0.1 * (v + 40) / -jnp.expm1(-(v + 40) / 10), 4 * jnp.exp(-(v + 65) / 18)),
            gate(h, 0.07 * jnp.exp(-(v + 65) / 20), jax.nn.sigmoid((v + 35) / 10)),
            gate(n, 0.01 * (v + 55) / -jnp.expm1(-(v + 55) / 10), 0.125 * jnp.exp(-(v + 65) / 80)),
        ])  # fmt: skip

    system = lambda current: jxr.SDE(lambda x: drift(current, x), [0.3, 0, 0, 0], [-65, 0.05, 0.6, 0.32], dt=0.02)
    return Case(system, 0.5, 1000, 250, 2**13)


def ikeda():
    def step(gain, z):
        return 1 + gain * z * jnp.exp(1j * (0.4 - 6 / (1 + abs(z) ** 2)))

    return Case(lambda gain: jxr.Map(lambda z: step(gain, z), 0.1 + 0.1j), 0.7, 200, 20, 2**18)


def lotka_volterra():
    drift = lambda spread: lambda x: x * (1 - x + spread * normal(50, 50) @ x) + 0.01
    system = lambda spread: jxr.SDE(drift(spread), lambda x: 0.1 * x, np.ones(50), dt=0.05)
    return Case(system, 0.05, 200, 50, 2**13)


def ginzburg_landau():
    """A complex field, by split steps."""
    damping = np.exp(0.05 * (1 - (1 + 2j) * (2 * np.pi * np.fft.fftfreq(128, 0.5)) ** 2))
    step = lambda c: lambda a: jnp.fft.ifft(damping * jnp.fft.fft(a - 0.05 * (1 - c * 1j) * abs(a) ** 2 * a))
    return Case(lambda c: jxr.Map(step(c), normal(128) + 1j * normal(128, seed=1)), 1.2, 400, 40, 2**11)


def reaction_diffusion():
    """FitzHugh-Nagumo on a grid."""

    def field(rate, s):
        u, v = s["u"], s["v"]
        return {"u": laplacian(u) + u - u**3 / 3 - v, "v": rate * (u + 0.3 - 0.5 * v)}

    x0 = {"u": normal(24, 24), "v": normal(24, 24, seed=1)}
    return Case(lambda rate: jxr.ODE(lambda s: field(rate, s), x0, dt=0.1), 0.1, 200, 25, 2**10)


TUNED = [
    *(double_well, quartic_chain, lorenz63, mean_field_phases, shift_buffer, spectral, stencil, graph, all_pairs),
    *(dense_network, convolutional, lorenz96, surrogate),
]
# These were first run after the engine was tuned.
HELD_OUT = [hodgkin_huxley, ikeda, lotka_volterra, ginzburg_landau, reaction_diffusion]
