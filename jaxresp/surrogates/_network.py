"""What `MLP` and `Nested` share: hidden layers that are trained, and a last layer that is then solved exactly."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import arguments
from ..arguments import Key
from ..arrays import Array
from ..dynamics import numpy_generator
from ..errors import InputError
from ..fitting import folds, least_squares, train
from ._kind import pilot_field
from ._motion import Motion, Weights
from ._problem import FieldProblem
from ._readout import MOST_TRIAL_ROWS, field_of, fit_readout, held_out_errors, ridge_solver

ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "tanh": lambda xp, x: xp.tanh(x),
    "silu": lambda xp, x: x * (1 + xp.tanh(x / 2)) / 2,
    "leaky_relu": lambda xp, x: xp.maximum(x, 0.1 * x),
}
# A response needs the field's slope across the attractor, where there are no rows. Smaller first weights bring a
# network closer to a low polynomial, which carries the rows' information furthest. These factors are tried.
GAINS = (0.05, 0.1, 0.2, 0.4, 1.0)
NOISY = 0.05  # in standard units
MOST_TRAINING_ROWS = 100_000
MOST_UNITS = 2000


class Layer(NamedTuple):
    weights: Any  # [branch, in, out]
    biases: Any  # [branch, out]


class Perceptron(NamedTuple):
    layers: tuple[Layer, ...]
    readout: Any  # [variable, feature]


@dataclasses.dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...]
    activation: str
    separate: bool = False  # each input has a branch of its own
    skip: bool = True  # the inputs also reach the last layer directly

    @classmethod
    def of(cls, hidden: int | Iterable[int], activation: str, **more: bool) -> "Architecture":
        widths = tuple(hidden) if isinstance(hidden, Iterable) else (hidden,)
        if not widths:
            raise InputError("hidden must give the width of at least one layer, as in hidden=(32,).")
        widths = tuple(arguments.count("hidden", width, most=MOST_UNITS) for width in widths)
        return cls(widths, arguments.choice("activation", activation, ACTIVATIONS), **more)

    def features(self, layers: Sequence[Layer], states: Array) -> Array:
        """`[..., feature]`: a constant, the inputs, and the last hidden layer of each branch in turn."""
        xp = jnp if isinstance(states, jax.Array) else np
        return xp.concatenate([xp.ones_like(states[..., :1]), *[states] * self.skip, self._units(layers, states)], -1)

    def __call__(self, network: Perceptron, states: Array) -> Array:
        free, readout = self.free(states.shape[-1]), network.readout
        curved = readout[:, 0] + self._units(network.layers, states) @ readout[:, free:].T
        return curved + states @ readout[:, 1:free].T if self.skip else curved

    def free(self, inputs: int) -> int:
        """How many features come before the hidden units."""
        return 1 + inputs * self.skip

    def initial(self, generator: np.random.Generator, members: int, inputs: int, outputs: int) -> Perceptron:
        branches = inputs if self.separate else 1
        layers = tuple(
            Layer(
                generator.normal(0, before**-0.5, (members, branches, before, after)),
                generator.uniform(-1, 1, (members, branches, after)),
            )
            for before, after in itertools.pairwise((inputs // branches, *self.hidden))
        )
        return Perceptron(layers, np.zeros((members, outputs, self.free(inputs) + branches * self.hidden[-1])))

    def _units(self, layers: Sequence[Layer], states: Array) -> Array:
        xp, activation = jnp if isinstance(states, jax.Array) else np, ACTIVATIONS[self.activation]
        values = states[..., None] if self.separate else states[..., None, :]
        for weights, biases in layers:
            values = activation(xp, affine(values, weights, biases))
        return values.reshape(*states.shape[:-1], -1)


def affine(values: Any, weights: Any, biases: Any) -> Any:
    """`values[..., branch, in] @ weights[branch, in, out] + biases`, where the branches may be left out."""
    inputs, branches = weights.shape[-2], len(weights) if weights.ndim == 3 else 1
    # A few products fuse with what follows them, and are then two or three times faster than a matrix product.
    if branches > 1 or (inputs <= 8 and isinstance(values, jax.Array)):
        return sum((values[..., at, None] * weights[..., at, :] for at in range(inputs)), biases)
    return (values.reshape(-1, inputs) @ weights.reshape(inputs, -1)).reshape(*values.shape[:-1], -1) + biases


def gains_for(problem: FieldProblem) -> tuple[float, ...]:
    return GAINS[2:] if problem.kind == "sde" else GAINS


def gentlest(problem: FieldProblem, gains: Sequence[float], errors: np.ndarray) -> float:
    """The smallest gain whose held-out error is about as small as any.

    Noise in the dynamics fills every direction, so that the smallest gains would only amplify float32's rounding.
    """
    if problem.kind == "map" and errors.min() > np.log(NOISY**2) and len(gains) > 2:
        gains, errors = gains[2:], errors[2:]
    return gains[int(np.argmax(errors <= errors.min() + 8 / min(problem.evidence, MOST_TRIAL_ROWS)))]


def fit_network(
    problem: FieldProblem, architecture: Architecture, members: int, steps: int, rate: float, draws: int, key: Key
) -> tuple[Weights, Weights | None, Motion]:
    """The best member with its draws, and its motion. The draws take the sound members in turn."""
    wild, solve = problem.multipliers(key, draws), ridge_solver(architecture.free(problem.points.shape[1]))
    stacks = _trained(problem, architecture, members, steps, rate, key)
    features_at = lambda layers, gain: functools.partial(architecture.features, _scaled(layers, gain))
    gains = GAINS[-1:] if architecture.activation == "leaky_relu" else gains_for(problem)
    gain = gentlest(problem, gains, held_out_errors(problem, [features_at(stacks[0], gain) for gain in gains], solve))
    errors = held_out_errors(problem, [features_at(layers, gain) for layers in stacks], solve)
    stacks = [stacks[at] for at in np.argsort(errors)[: 1 + len(wild)]]
    turn = np.arange(1 + len(wild)) % len(stacks)
    fits = [
        fit_readout(problem, features_at(layers, gain), solve, wild[turn[1:] == member])
        for member, layers in enumerate(stacks)
    ]
    readouts = np.stack([fits[0][0], *(fits[member][1 + at // len(stacks)] for at, member in enumerate(turn[1:]))])
    layers = jax.tree.map(lambda *leaves: np.stack(leaves)[turn], *(_scaled(layers, gain) for layers in stacks))
    motion, spreads = Motion.fit(problem, field_of(features_at(stacks[0], gain), readouts[0]), wild, extrapolates=False)
    return *Weights(Perceptron(layers, readouts), spreads).split(), motion


def _scaled(layers: tuple[Layer, ...], gain: float) -> tuple[Layer, ...]:
    return layers[0]._replace(weights=gain * layers[0].weights), *layers[1:]


def _trained(
    problem: FieldProblem, architecture: Architecture, members: int, steps: int, rate: float, key: Key
) -> list[tuple[Layer, ...]]:
    """The hidden layers of the members that did not diverge, the best first."""
    states, values = problem.sample(MOST_TRAINING_ROWS).pairs(pilot_field(problem))
    values = values[:, problem.record.driven]
    if architecture.skip:  # the hidden units are there for what a linear model leaves
        values = least_squares(np.column_stack([np.ones(len(states)), states]), values).residuals
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-12)
    count, steps = arguments.count("members", members, most=1000), arguments.count("steps", steps)
    first = architecture.initial(numpy_generator(key, 2), count, states.shape[1], values.shape[1])
    # Repeating rows up to a power of two lets records of about one length share a compilation.
    rows, held_out = np.arange(2 ** int(np.ceil(np.log2(len(states))))), folds(len(states)) == 0
    trained = train(
        _loss_of(architecture),
        first,
        (states[rows % len(states)], values[rows % len(states)]),
        held_out[rows % len(states)],
        usable=rows < len(states),
        steps=steps,
        rate=arguments.positive("rate", rate),
        key=key,
    ).survivors()
    pick = lambda member: jax.tree.map(lambda leaf: leaf[member].astype(float), trained.parameters.layers)
    return [pick(member) for member in range(len(trained.loss))]


@functools.cache
def _loss_of(architecture: Architecture) -> Callable[[Perceptron, Any, Any], jax.Array]:
    return lambda network, rows, _: jnp.mean((architecture(network, rows[0]) - rows[1]) ** 2)
