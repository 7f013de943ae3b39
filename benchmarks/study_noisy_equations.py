"""Equations from one short trajectory, clean and with 5% noise; and SINDy beside pysindy's weak form."""

import time
import warnings

import numpy as np
import sympy
from scipy.integrate import solve_ivp

import jaxresp as jxr

from . import _flows

POLYNOMIAL = "Lorenz Rossler Chen Halvorsen Rucklidge SprottB SprottE NoseHoover Dadras BurkeShaw Hadley Arneodo"


def passes(systems, noise, seed=0):
    """ODEBench's score: the share of systems whose found equations reach R2 > 0.9, from each start."""
    scores, generator = [], np.random.default_rng(seed)
    for name, paths in systems:
        series = jxr.Series(paths[0] * (1 + noise * generator.standard_normal(paths[0].shape)), dt=_flows.TIMES[1])
        began = time.process_time()
        found = jxr.equations(series).model.equations()
        seconds, fits = time.process_time() - began, [_flows.explained(found, series.names, path) for path in paths]
        scores.append([*(np.array(fits) > 0.9), seconds])
        print(f"  {name}: {found.kind}, {seconds:.1f} CPU s, R2 {fits[0]:.2f} and {fits[1]:.2f}", flush=True)
    fitted, new, seconds = np.transpose(scores)
    print(f"noise {noise:.0%}: {fitted.sum():.0f} and {new.sum():.0f} of {len(new)}; at most {seconds.max():.1f} CPU s")


def coefficient_errors(name, periods=20, rows=2000, noise=0.01):
    """Relative errors of all the coefficients up to degree 3: ours, and pysindy's at its best threshold."""
    import dysts.flows
    import pysindy

    system, generator = getattr(dysts.flows, name)(), np.random.default_rng(0)
    field = lambda time, state: np.array(system.rhs(np.asarray(state, float), time))
    times = np.linspace(0, periods * system.period, rows)
    path = solve_ivp(field, times[[0, -1]], system.ic, "DOP853", times, rtol=1e-9, atol=1e-9).y.T
    values = path + noise * path.std(axis=0) * generator.standard_normal(path.shape)
    library, states = pysindy.PolynomialLibrary(3).fit(path), generator.standard_normal((200, 3))
    weights = lambda rates: np.linalg.lstsq(np.asarray(library.transform(states)), rates)[0].T
    truth = weights([field(0, state) for state in states])
    error = lambda found: np.linalg.norm(found - truth) / np.linalg.norm(truth)

    model = jxr.surrogates.SINDy.fit(jxr.Series(values, dt=times[1]), degree=3, draws=0)
    rates = sympy.lambdify([model.symbols], list(model.equations().sympy().values()))
    ours, theirs = error(weights([rates(state) for state in states])) if model.kind == "flow" else np.inf, []
    np.random.seed(0)  # pysindy draws its windows from this
    weak = pysindy.WeakPDELibrary(
        pysindy.PolynomialLibrary(3), spatiotemporal_grid=times, K=500, H_xt=50 * times[1] / 2
    )
    with warnings.catch_warnings(action="ignore"):
        for threshold in (0.01, 0.03, 0.1, 0.3):
            fit = pysindy.SINDy(pysindy.STLSQ(threshold, alpha=1e-8), weak).fit(values, t=times)
            theirs.append(error(fit.coefficients()))
    return ours, min(theirs)


def beside_pysindy(**settings):
    errors = []
    for name in POLYNOMIAL.split():
        errors.append(coefficient_errors(name, **settings))
        print(f"  {name}: {errors[-1][0]:.3%}, pysindy {errors[-1][1]:.3%}", flush=True)
    print("median coefficient error: {:.3%}, pysindy {:.3%}".format(*np.median(errors, axis=0)))


def main(folder=_flows.ODEBENCH):
    for held_out in (True, False):
        systems = [*_flows.odebench(held_out, folder)] if folder.exists() else []
        systems += _flows.textbook(_flows.HELD_OUT if held_out else _flows.TUNING)
        print("held out of tuning" if held_out else "in sample")
        for noise in (0, 0.05):
            passes(systems, noise)
    beside_pysindy()
