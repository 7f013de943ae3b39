"""`StateSpace` with its defaults: free runs of machines under a test input, and Lorenz's exponent from x alone."""

import time

import numpy as np

import jaxresp as jxr

from . import _machines


def free_run(name, train, test, warm_up, key=0):
    began = time.process_time()
    model = jxr.surrogates.StateSpace.fit(train, inputs=["u"], key=key)
    seconds, errors = time.process_time() - began, (model.free_run(test, warm_up).values - test.values)[warm_up:, 1]
    error = np.sqrt(np.mean(errors**2))
    fit = 1 - error / test.values[:, 1].std()
    print(f"{name}: error {error:.3g}, fit {fit:.1%}, {model.states} states, {seconds:.0f} CPU s", flush=True)


def lorenz(key=0):
    record = jxr.simulate(jxr.systems.Lorenz63(), 200, every=0.01, key=key).select("x")
    model = jxr.surrogates.StateSpace.fit(record, key=key)
    print(f"Lorenz's x, {model.states} states: exponent {jxr.lyapunov(model, count=1).exponents[0]:.3f}, true 0.906")


def main(folder=_machines.MEASURED):
    for name in ("wiener_hammerstein", "cascaded_tanks", "emps") if folder.exists() else ():
        free_run(name, *_machines.measured(name, folder))
    for name in _machines.HELD_OUT | _machines.TUNING:
        free_run(name, *_machines.simulated(name))
    lorenz()
