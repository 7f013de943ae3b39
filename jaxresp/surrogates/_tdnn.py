"""Ensembles of time-delay networks, and `TDNN`, the same networks as a system."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from .. import arguments
from ..arguments import Adjust, Key
from ..arrays import Array, namespace
from ..dynamics import numpy_generator
from ..errors import InputError, NumericalError
from ..fitting import choose_lags, folds, ridge, train
from ..series import SeriesLike, as_series, usable
from ._field_model import AbstractFieldModel
from ._kind import choose_problem
from ._motion import Motion, Weights
from ._network import Architecture, Layer, Perceptron
from ._readout import fit_readout, ridge_solver
from ._specification import adjusted
from ._surrogate import Record

BATCH = 64
SHARP = 3.0
MOST_WEIGHTS = 50_000_000
MOST_CHECKED_ROWS = 1024


class NetworkMasks(NamedTuple):
    """What the networks of one ensemble see and predict."""

    direct: np.ndarray  # [term]: the terms that reach the output only, through a linear fit
    visible: np.ndarray  # [input]
    targets: np.ndarray  # the places of its outputs


class Task(NamedTuple):
    """What one network is to learn. It is fitted to what a linear model leaves, in units of that."""

    visible: Any  # [input]: one for those that it may see
    targets: Any  # [output, variable]: picks its outputs, with zeros for those that it lacks
    linear: Any  # [output, known + input]
    scale: Any  # [output]
    fold: Any  # the rows that it never sees


@dataclasses.dataclass(frozen=True)
class Ensembles:
    """Several networks for each of several models. Every array begins `[model, member]`."""

    architecture: Architecture
    networks: Perceptron
    tasks: Task
    sound: np.ndarray  # False for a network that diverged
    fold: np.ndarray  # [row]: the member that did not see it

    def predict(self, model: int, known: np.ndarray, past: np.ndarray) -> np.ndarray:
        """`[member, row, output]`. A network that diverged leaves the linear model alone."""
        predictions, single = [], past.astype(np.float32)
        for member, sound in enumerate(self.sound[model]):
            network, task = jax.tree.map(lambda leaf, member=member: leaf[model, member], (self.networks, self.tasks))
            linear = known @ task.linear[:, : known.shape[1]].T + past @ task.linear[:, known.shape[1] :].T
            predictions.append(linear + (task.scale * self.architecture(network, single) if sound else 0))
        return np.array(predictions)


def train_ensembles(
    known: np.ndarray,
    past: np.ndarray,
    now: np.ndarray,
    models: list[NetworkMasks],
    architecture: Architecture,
    members: int,
    steps: int,
    rate: float,
    key: Key,
) -> Ensembles:
    """Train all members of all `models` as one batch. Their masks pick from `known`, `past` and `now`.

    All take the same rows at each step and mask their weights, so that a step is a few large matrix products.
    """
    members, steps = arguments.count("members", members, 2, 100), arguments.count("steps", steps)
    count, width = len(models) * members, max(len(model.targets) for model in models)
    if count * (past.shape[1] + 100) * sum(architecture.hidden) > MOST_WEIGHTS:
        raise InputError(
            f"{count:,} networks of {past.shape[1]:,} inputs each would not fit in memory. Name some targets, join "
            "variables in groups, or use fewer lags or members."
        )
    fold = folds(len(now), members, 4 * members)
    tasks = _tasks(np.hstack([known, past]), now, models, fold, width)
    first = _initial(architecture, numpy_generator(key, 2), members, past.shape[1], width)
    # Models start alike, so that two of them differ by what they see and not by luck.
    first = jax.tree.map(lambda leaf: np.concatenate([leaf.astype(np.float32)] * len(models)), first)
    flat = jax.tree.map(lambda leaf: leaf.reshape(count, *leaf.shape[2:]), tasks)
    held_out = np.arange(len(now)) % max(6, len(now) // MOST_CHECKED_ROWS) == 0
    rate = arguments.positive("rate", rate)
    settings = {"settings": flat, "steps": steps, "batch": BATCH, "rate": rate, "patience": 4, "key": key}
    trained = train(loss_of(architecture), first, (known, past, now, fold), held_out, **settings)
    sound = trained.sound.reshape(-1, members)
    if (2 * sound.sum(axis=1) < members).any():
        raise NumericalError(f"Training diverged for most networks of an ensemble. Lower the rate from {rate:g}.")
    networks = _blinded(trained.parameters, flat.visible.astype(np.float32))
    networks = jax.tree.map(lambda leaf: leaf.reshape(-1, members, *leaf.shape[1:]), networks)
    return Ensembles(architecture, networks, tasks, sound, fold)


def _initial(
    shape: Architecture, generator: np.random.Generator, members: int, inputs: int, outputs: int
) -> Perceptron:
    """Half of the first units are sharp steps in one input. Soft ones alone find no slope towards a wavy link."""
    network = shape.initial(generator, members, inputs, outputs)
    weights, biases = network.layers[0]
    units = np.arange(shape.hidden[0] // 2)
    for member in range(members):
        weights[member, 0, :, units] *= 0.1
        weights[member, 0, generator.permutation(max(inputs, len(units)))[units] % inputs, units] = SHARP
        biases[member, 0, units] *= 1.5 * SHARP
    return network


def _tasks(design: np.ndarray, now: np.ndarray, models: list[NetworkMasks], fold: np.ndarray, width: int) -> Task:
    table, terms, members = np.hstack([design, now]), design.shape[1], fold.max() + 1
    unseen = np.array([table[fold == member].T @ table[fold == member] for member in range(members)])
    grams, tasks = unseen.sum(axis=0) - unseen, []
    for direct, visible, targets in models:
        used = np.flatnonzero(np.append(direct, visible))
        cross = grams[:, used[:, None], terms + targets]
        fit = ridge(grams[:, used[:, None], used], cross, 1e-8 * len(now))
        errors = grams[:, terms + targets, terms + targets] - (fit * cross).sum(axis=1)
        linear, scale = np.zeros((members, width, terms)), np.ones((members, width))
        linear[:, : len(targets), used] = fit.swapaxes(1, 2)
        scale[:, : len(targets)] = np.sqrt(np.maximum(errors / grams[:, :1, 0], 1e-8))
        picks = np.zeros((members, width, now.shape[1]))
        picks[:, np.arange(len(targets)), targets] = 1
        tasks.append(Task(np.tile(visible * 1.0, (members, 1)), picks, linear, scale, np.arange(members)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *tasks)


def _blinded(network: Perceptron, visible: Array) -> Perceptron:
    """Without the weights from the inputs that it may not see."""
    xp, (first, *others) = namespace(visible), network.layers
    edges = [(0, 0)] * (visible.ndim - 1) + [(1, network.readout.shape[-1] - visible.shape[-1] - 1)]
    first = first._replace(weights=first.weights * visible[..., None, :, None])
    return Perceptron((first, *others), network.readout * xp.pad(visible, edges, constant_values=1)[..., None, :])


@functools.cache
def loss_of(architecture: Architecture) -> Callable[[Perceptron, Any, Task], jax.Array]:
    def loss(network: Perceptron, rows: Any, task: Task) -> jax.Array:
        known, past, now, fold = rows
        weights = jnp.hstack([-task.linear, task.targets])
        left = jnp.matmul(jnp.hstack([known, past, now]), weights.T, precision="highest") / task.scale
        errors = left - architecture(_blinded(network, task.visible), past)
        return jnp.mean((fold != task.fold)[:, None] * errors**2)

    return loss


class TDNN(AbstractFieldModel):
    """Each variable follows from the last rows of all, by an ensemble of time-delay networks."""

    record: Record
    parameters: Weights
    draws: Weights | None
    motion: Motion
    layers: tuple[tuple[Layer, ...] | None, ...]  # each variable's members, side by side; None for an input
    architecture: Architecture = eqx.field(static=True)

    @classmethod
    def fit(
        cls,
        series: SeriesLike,
        *,
        lags: int | str = "auto",
        inputs: Iterable[str] = (),
        hidden: int | Iterable[int] = 16,
        members: int = 3,
        steps: int = 1000,
        rate: float = 0.02,
        draws: int = 48,
        adjust: Adjust = "auto",
        key: Key = None,
    ) -> "TDNN":
        """Train the networks of `neural_granger`, then solve for the best mix of each ensemble's last units.

        Args:
            series: A `Series`, or anything that makes one.
            lags: Rows of memory. By default they are chosen on held-out data.
            inputs: The variables that are set from outside.
            hidden: The width of each hidden layer. The inputs also reach the output directly.
            members: How many networks each variable has.
            steps: The most steps of training.
            rate: The first learning rate.
            draws: Bootstrap draws of the mix, which give every response its bands.
            adjust: The trends and cycles to take out, as in `prepare`. By default, those that are not the system's own.
            key: A JAX key or an integer seed.
        """
        inputs, shape = [inputs] if isinstance(inputs, str) else list(inputs), Architecture.of(hidden, "tanh")
        series = adjusted(usable(as_series(series)), inputs, adjust)
        problem = choose_problem(series, choose_lags(series, lags), inputs, "map")
        record, past, wild = problem.record, problem.points, problem.multipliers(key, draws)
        driven, known = np.flatnonzero(record.driven), np.column_stack([np.ones(len(past)), problem.known])
        models = [
            NetworkMasks(np.ones(known.shape[1], bool), np.ones(past.shape[1], bool), np.array([at])) for at in driven
        ]
        ensembles = train_ensembles(known, past, problem.targets, models, shape, members, steps, rate, key)
        layers: list[Any] = [None] * len(record.names)
        readouts = np.zeros((1 + len(wild), len(layers), shape.free(past.shape[1]) + members * shape.hidden[-1]))
        for model, at in enumerate(driven):
            layers[at] = _side_by_side(ensembles, model)
            others = record.names[:at] + record.names[at + 1 :]
            alone = dataclasses.replace(problem, record=dataclasses.replace(record, inputs=others))
            features = functools.partial(shape.features, layers[at])
            readouts[:, at] = fit_readout(alone, features, ridge_solver(shape.free(past.shape[1])), wild)[:, at]
        field = functools.partial(_field, shape, layers, readouts[0])
        motion, spreads = Motion.fit(problem, field, wild, extrapolates=False)
        return cls(record, *Weights(readouts, spreads).split(), motion, tuple(layers), shape)

    def field(self, states: Array) -> Array:
        return _field(self.architecture, self.layers, self.parameters.field, states)


def _field(architecture: Architecture, layers: Any, readout: Array, states: Array) -> Array:
    rows = [
        0 * states[..., :1] if own is None else architecture(Perceptron(own, readout[at : at + 1]), states)
        for at, own in enumerate(layers)
    ]
    return namespace(states).concatenate(rows, axis=-1)


def _side_by_side(ensembles: Ensembles, model: int) -> tuple[Layer, ...]:
    """The members' hidden layers as those of one wide network, in which a member that diverged is silent."""
    joined = []
    for depth, layer in enumerate(ensembles.networks.layers):
        weights = np.where(ensembles.sound[model, :, None, None], layer.weights[model, :, 0], 0).astype(float)
        weights = scipy.linalg.block_diag(*weights) if depth else np.hstack(list(weights))
        joined.append(Layer(weights[None], layer.biases[model].reshape(1, -1).astype(float)))
    return tuple(joined)
