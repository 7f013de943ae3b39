"""Models as their owners would write them, with no thought of jaxresp."""

import diffrax
import equinox as eqx
import exponax
import jax
import jax.numpy as jnp
import numpy as np

import jaxresp as jxr

STEPPER = exponax.stepper.KuramotoSivashinskyConservative(1, 22.0, 32, 0.25)
WAVE = np.sin(np.arange(32) * np.pi / 8)[None] + 0.5 * np.cos(np.arange(32) * np.pi / 16)
FREQUENCIES = np.array([0.7, 1.0, 1.1, 1.5])
ROBERTSON_START = np.array([0.9, 2.5e-5, 0.1])


def field_drift(u):
    return sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4.5 * u


def kuramoto(theta):
    return FREQUENCIES + 1.2 * jnp.sin(theta[None] - theta[:, None]).mean(axis=1)


def recharge(t, s):
    growth = -0.1 + 0.15 * jnp.sin(2 * jnp.pi * t / 12)
    return {"T": growth * s["T"] + 0.13 * s["h"], "h": -0.13 * s["T"] - 0.05 * s["h"]}


def mackey_glass(x, past):
    return 0.2 * past[0] / (1 + past[0] ** 10) - 0.1 * x


def robertson(y):
    slow, middle, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return jnp.array([middle - slow, slow - middle - fast, fast])


def shot_noise(x, key):
    return 0.95 * x + jax.random.bernoulli(key, 0.01 * (1 + 0.5 * jnp.tanh(x)))


def stuart_landau(z):
    return (1 + 2j) * z - (1 + 0.5j) * abs(z) ** 2 * z


class Emulator(eqx.Module):
    layers: list

    def __init__(self, key):
        keys = jax.random.split(key)
        self.layers = [
            eqx.nn.Conv1d(*sizes, 3, padding=1, key=k) for sizes, k in zip([(1, 4), (4, 1)], keys, strict=True)
        ]

    def __call__(self, u):
        return 0.5 * u + self.layers[1](jax.nn.relu(self.layers[0](u)))


CASES = {
    "Kuramoto-Sivashinsky": lambda: jxr.Map(STEPPER, WAVE, dt=STEPPER.dt),
    "stochastic field": lambda: jxr.SDE(field_drift, 0.5, np.zeros((4, 6)), dt=0.02),
    "Kuramoto": lambda: jxr.SDE(kuramoto, 0.4, np.zeros(4), dt=0.05),
    "recharge": lambda: jxr.SDE(recharge, {"T": 0.3, "h": 0.2}, {"T": 0.0, "h": 0.0}, dt=0.25, timed=True, period=12),
    "Mackey-Glass": lambda: jxr.DDE(mackey_glass, 1.2, delays=[17], dt=0.5),
    "Robertson": lambda: jxr.ODE(robertson, ROBERTSON_START, dt=1, solver=diffrax.Kvaerno3(), rtol=1e-6),
    "jump process": lambda: jxr.Map(shot_noise, [0.0], dt=0.05, keyed=True),
    "Stuart-Landau": lambda: jxr.ODE(stuart_landau, 0.6 + 0.8j, dt=0.02, names="z"),
    "emulator": lambda: jxr.Map(Emulator(jax.random.key(0)), jnp.zeros((1, 6)), noise=0.5),
}
