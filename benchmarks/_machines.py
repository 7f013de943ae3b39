"""Records of machines with an input `u` and an output `y`: measured ones, and simulated ones of other kinds."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import jaxresp as jxr
from jaxresp.dynamics import rk4

MEASURED = Path(__file__).parents[1] / "shared/data/machines"


def measured(name, folder=MEASURED):
    """The training record, the test record, and the rows of the test that may set the state."""
    files, columns = (
        ["train", "test_pulses" if name == "emps" else "test"],
        ["vir", "qm"] if name == "emps" else ["u", "y"],
    )
    tables = (pd.read_csv(Path(folder) / name / f"{file}.csv")[columns].to_numpy() for file in files)
    return *(jxr.Series(table, names=["u", "y"]) for table in tables), 20 if name == "emps" else 50


def smooth(cutoff, size):
    def make(rows, generator):
        values = signal.lfilter(*signal.butter(4, cutoff), generator.standard_normal(rows))
        return size * values / values.std()

    return make


def steps(hold, low, high):
    return lambda rows, generator: np.repeat(generator.uniform(low, high, rows // hold + 1), hold)[:rows]


def duffing(s, u):
    return [s[1], u - 0.1 * s[1] - s[0] - 0.4 * s[0] ** 3]


def bouc_wen(s, u):
    return [s[1], u - 0.1 * s[1] - s[0] - s[2], s[1] - 1.6 * abs(s[1]) * s[2] + 0.8 * s[1] * abs(s[2])]


def drives(s, u):
    return [u - s[0], s[2], 9 * (s[0] - s[1]) - 0.9 * s[2]]


def valve(s, u):
    return [np.sign(u) * np.clip(abs(u) - 0.3, 0, 1) - s[0], (s[0] - s[1]) / 3]


def reactor(s, u):
    rate = 0.072 * (1 - s[0]) * np.exp(s[1] / (1 + s[1] / 20))
    return [rate - s[0], 4 * rate - 1.3 * s[1] + 0.3 * u]


def two_masses(s, u):
    spring = s[0] - s[2] + 1.5 * max(s[0] - s[2] - 0.5, 0)
    return [s[1], u - s[0] - 0.25 * s[1] - spring, s[3], 2 * spring - 0.3 * s[3]]


def pendulum(s, u):
    return [s[1], u - np.sin(s[0]) - 0.2 * s[1] - 0.1 * np.tanh(20 * s[1])]


# The field, its states, the output, the step, the input, the rows, and the noise as a share of the output.
TUNING = {
    "hardening spring": (duffing, 2, lambda s: s[0], 0.4, smooth(0.3, 0.4), 10_000, 0.003),
    "rectified drive": (drives, 3, lambda s: abs(s[1]), 0.2, steps(5, -1.0, 2.0), 500, 0.02),
}
HELD_OUT = {
    "hysteresis": (bouc_wen, 3, lambda s: s[0], 0.25, smooth(0.25, 0.8), 8000, 0.01),
    "valve with a dead zone": (valve, 2, lambda s: s[1], 0.3, steps(12, -2, 2), 2000, 0.03),
    "stirred reactor": (reactor, 2, lambda s: s[0], 0.2, steps(20, -2, 6), 3000, 0.02),
    "two masses with a stop": (two_masses, 4, lambda s: s[2], 0.3, smooth(0.3, 0.7), 12_000, 0.01),
    "pendulum with friction": (pendulum, 2, lambda s: s[0], 0.2, smooth(0.1, 0.3), 5000, 0.05),
}


def simulated(name, seed=0):
    """As `measured`. The test's output has noise only in the rows that may set the state."""
    field, size, output, dt, excite, rows, noise = (TUNING | HELD_OUT)[name]
    generator, records = np.random.default_rng(seed), []
    for noisy in (rows, 50):
        inputs, state, outputs = excite(rows + 100, generator), np.zeros(size), []
        for u in inputs:
            outputs.append(output(state))
            for _ in range(2):
                state = rk4(lambda s, u=u: np.array(field(s, u)), state, dt / 2)
        values = np.column_stack([inputs, outputs])[100:]
        values[:noisy, 1] += noise * values[:, 1].std() * generator.standard_normal(noisy)
        records.append(jxr.Series(values, names=["u", "y"]))
    return *records, 50
