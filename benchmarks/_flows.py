"""Short trajectories of small flows: ODEBench's, and textbook models in the same form."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import solve_ivp

ODEBENCH = Path(__file__).parents[1] / "shared/data/odebench"
TIMES = np.linspace(0, 10, 512)[::3]

# The equations, the start that is fitted, and the new start.
TUNING = {
    "Bernoulli growth": (["0.9*x - 0.05*x**3"], [0.4], [6.0]),
    "enzyme": (["0.3 - 1.9*x/(1.5 + x)"], [7.0], [3.0]),
    "Rayleigh": (["y", "-2*x + 1.2*y - 0.5*y**3"], [0.3, 0.1], [-2.0, 1.0]),
    "Holling": (["1.5*x - 0.3*x**2 - 2*x*y/(1 + x)", "1.4*x*y/(1 + x) - 0.8*y"], [4.0, 0.5], [1.0, 2.0]),
    "torqued pendulum": (["y", "0.5 - 0.3*y - 2.5*sin(x)"], [2.2, 0.0], [-1.0, 1.5]),
    "SIRS": (["-2.2*x*y + 0.2*z", "2.2*x*y - 0.6*y", "0.6*y - 0.2*z"], [0.95, 0.04, 0.01], [0.6, 0.3, 0.1]),
    "rigid body": (["-0.8*y*z", "1.3*x*z", "-0.5*x*y"], [1.0, 0.4, 1.2], [0.3, 1.5, -0.9]),
    "toggle": (["3/(1 + y**2) - x", "2.5/(1 + x**2) - 0.8*y"], [4.0, 3.5], [0.5, 0.2]),
}
HELD_OUT = {
    "Torricelli": (["0.4 - 0.9*sqrt(x)"], [9.0], [4.0]),
    "radiative cooling": (["0.2 - 0.03*x**4"], [3.2], [0.3]),
    "phase lock": (["0.6 - 1.1*sin(x)"], [-3.0], [2.0]),
    "dimerisation": (["-0.8*x**2 + 0.6*y", "0.4*x**2 - 0.3*y"], [3.0, 0.2], [0.5, 4.0]),
    "Hopf": (["0.6*x - 2*y - x*(x**2 + y**2)", "2*x + 0.6*y - y*(x**2 + y**2)"], [0.1, 0.05], [1.2, -0.6]),
    "escape": (["y", "-0.2*y - 2*x + 0.7*x**2"], [1.8, 0.0], [-1.0, 0.5]),
    "chemostat": (["1.2*x*y/(0.8 + y) - 0.4*x", "2 - 0.4*y - 2.4*x*y/(0.8 + y)"], [0.2, 4.0], [1.5, 1.0]),
    "war": (["-0.25*y + 0.3", "-0.12*x - 0.1*y"], [9.0, 4.0], [5.0, 6.0]),
    "mutualism": (["x*(0.7 - 0.5*x + 0.2*y)", "y*(0.4 + 0.3*x - 0.6*y)"], [0.2, 3.0], [3.0, 0.4]),
    "decay chain": (["-0.7*x", "0.7*x - 0.35*y", "0.35*y - 0.1*z"], [5.0, 0.5, 0.2], [1.0, 3.0, 2.0]),
    "food chain": (["x*(1.4 - y)", "y*(0.9*x - 1 - 0.6*z)", "z*(0.7*y - 1.1)"], [1.0, 0.6, 1.5], [2.0, 1.5, 0.6]),
    "Rikitake": (["-x + y*z", "-y + x*(z - 2)", "1 - x*y"], [1.5, -0.5, 1.0], [0.8, 1.2, 3.0]),
}


def integrated(sides, symbols, start, times=TIMES):
    """The path, or None if it cannot be followed to the end."""
    function, calls = sympy.lambdify([symbols], list(sides)), iter(range(50_000))

    def field(_, state):
        next(calls)
        return np.array(function(state), float)

    try:
        with np.errstate(all="ignore"):
            found = solve_ivp(field, times[[0, -1]], start, "RK45", times, rtol=1e-8, atol=1e-10)
    except StopIteration:
        return None
    return found.y.T if found.success and np.isfinite(found.y).all() else None


def textbook(systems):
    """For each system its name and its two clean paths."""
    for name, (sides, *starts) in systems.items():
        symbols = sympy.symbols("x y z")[: len(sides)]
        yield name, [integrated(map(sympy.parse_expr, sides), symbols, start) for start in starts]


def odebench(held_out, folder=ODEBENCH):
    """Likewise. Every third system is held out of all tuning."""
    for at, system in enumerate(json.loads((Path(folder) / "truth.json").read_text())):
        if (at % 3 == 1) == held_out:
            runs = pd.read_csv(Path(folder) / f"{system['id']:02}.csv").groupby("trajectory")
            yield f"ODEBench {system['id']}", [run.filter(like="x_").to_numpy() for _, run in runs]


def explained(equations, names, path):
    """The variance-weighted R2 of the found equations' path from the true start."""
    if equations.kind == "map" or len(equations.sympy()) < len(names):
        return -np.inf
    sides = [equations.sympy()[name] for name in names]
    found = integrated(sides, [sympy.Symbol(name) for name in names], path[0])
    return -np.inf if found is None else 1 - ((found - path) ** 2).sum() / ((path - path.mean(axis=0)) ** 2).sum()
