"""Multiple shooting by `fitting.Shooting` and by optimistix, on the same least-squares problems, in CPU seconds.

The nodes are unknowns for both, and the joins are penalties. Cold includes compilation.
"""

import time

import equinox as eqx
import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optimistix as optx

from jaxresp.dynamics import rk4
from jaxresp.fitting import Pieces, Shooting
from jaxresp.series import Scaling
from jaxresp.surrogates._state_candidates import candidates, plan, split_of
from jaxresp.surrogates._state_record import Segments, Signals, _step

from . import _machines

STEPS = 30


def predators():
    """Lotka-Volterra with 5% noise: 171 rows, a node for each, and four constants."""

    def piece(p, node, xp):
        field = lambda s: xp.stack([s[0] * (p[0] - p[1] * s[1]), s[1] * (p[2] * s[0] - p[3])])
        return rk4(field, node, 0.06)

    rows = [np.array([3.0, 1.0])]
    for _ in range(170):
        rows.append(piece([1.8, 1.4, 1.1, 3.0], rows[-1], np))
    rows = np.array(rows) * (1 + 0.05 * np.random.default_rng(0).standard_normal((171, 2)))

    def simulate(p, nodes):  # by complex steps in NumPy, so that a new form compiles nothing
        lanes = 1e-20j * np.eye(6)[:, :, None]
        ends = piece(p[:, None, None] + lanes[2:], nodes.T[:, None] + lanes[:2], np).transpose(2, 0, 1)
        errors, slopes = (rows - nodes) * 10, ends.imag * 1e20
        own = np.tile(100 * np.eye(2), (171, 1, 1)), 10 * errors, np.zeros((171, 2, 4))
        joins = ends[..., 0].real, slopes[..., :2], slopes[..., 2:]
        return Pieces(np.sum(errors**2), np.zeros((4, 4)), np.zeros(4), *own, *joins)

    paths = lambda p, nodes: ((rows - nodes) * 10, jax.vmap(lambda node: piece(p, node, jnp))(nodes))
    return simulate, paths, np.array([1.5, 1.0, 1.0, 2.5]), rows, 0.0, 1e-4


def tanks():
    """One candidate of `StateSpace` with two states, on the cascaded tanks."""
    train = _machines.measured("cascaded_tanks")[0]
    signals = Signals.of(train, np.array([False, True]), Scaling.of(train.values))
    subspace, length, _ = plan(signals, 2)
    split = split_of(segments := Segments.of(signals, length), subspace, len(train), 2, False)
    first = next(candidates(subspace, split, [2], np.random.default_rng(0)))

    def paths(weights, nodes):
        step = lambda state, given: _step(first.equations, weights, state, *given)
        ends, outputs = jax.vmap(lambda node, *own: jax.lax.scan(step, node, own))(
            nodes, segments.inputs, segments.known
        )
        return 10 * (segments.outputs - outputs), ends

    simulate = lambda weights, nodes: segments.linearized(first.equations, 10.0 * segments.seen, weights, nodes)
    return simulate, paths, first.weights, first.nodes, 1.0, 1e-4


def compare(name, simulate, paths, start, nodes, precision, slack):
    def residuals(unknowns, _):
        errors, ends = paths(*unknowns)
        return errors, (ends[:-1] - unknowns[1][1:]) / slack**0.5, precision**0.5 * (unknowns[0] - start)

    def ours():
        slacks = np.where(np.arange(len(nodes))[:, None] < len(nodes) - 1, slack, np.inf) + 0 * nodes
        problem = Shooting(simulate, slacks, precision, start)
        shot, _ = problem.solve(problem.at(start, nodes), steps=STEPS, tolerance=1e-6)
        return shot.parameters, shot.nodes

    def theirs(linear):
        solver = optx.LevenbergMarquardt(1e-4, 1e-4, **linear)
        solve = eqx.filter_jit(lambda y: optx.least_squares(residuals, solver, y, max_steps=STEPS, throw=False).value)
        return lambda: jax.block_until_ready(solve((jnp.asarray(start), jnp.asarray(nodes))))

    cost = jax.jit(lambda found: sum(jnp.sum(part**2) for part in residuals(found, None)))
    normal = {"linear_solver": lineax.Normal(lineax.Cholesky())}
    for label, solve in (("jaxresp", ours), ("optimistix, QR", theirs({})), ("optimistix, Cholesky", theirs(normal))):
        seconds = []
        for _ in range(2):
            began, found = time.process_time(), solve()
            seconds.append(time.process_time() - began)
        print(f"{name}, {label}: cold {seconds[0]:.3f} s, warm {seconds[1]:.3f} s, cost {cost(found):.1f}", flush=True)


def main():
    with jax.enable_x64(True):
        compare("predators", *predators())
        if _machines.MEASURED.exists():
            compare("tanks", *tanks())
