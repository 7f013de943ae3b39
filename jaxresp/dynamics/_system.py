"""The contract that every verb is written against."""

import abc
import enum
import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from ..errors import InputError
from ..series import Baseline, Scaling, Series
from ._clock import Clock
from ._format import StateFormat
from ._steering import Steering


class Origin(enum.Enum):
    """What a system's `origins` are."""

    GIVEN = enum.auto()  # the user's own initial state
    GUESS = enum.auto()  # somewhere from which the stationary state is reached
    STATIONARY = enum.auto()  # draws from the stationary state, which need no burn-in


class NoiseKind(enum.Enum):
    """What a step needs of its noise. Standard normal draws serve every kind."""

    NORMAL = enum.auto()
    MOMENTS = enum.auto()  # Brownian increments, which need only a normal's first five moments
    BITS = enum.auto()  # any distinct numbers, from whose bits the step makes a random key


class AbstractSystem(eqx.Module):
    """Whatever can advance a state by one step.

    A state is one vector. It begins with the visible variables, and may go on with memory such as lags.
    A subclass gives `names`, `dt`, `origins` and `step`, and `noise_size` if it is noisy. Fields that hold
    floats or arrays are its parameters: new values cause no compilation, and gradients reach them.
    """

    if TYPE_CHECKING:  # a checker would take abstract variables for arguments of the constructor

        @property
        def names(self) -> tuple[str, ...]: ...
        @property
        def dt(self) -> float: ...
    else:
        names: eqx.AbstractVar[tuple[str, ...]]
        dt: eqx.AbstractVar[float]

    origin: ClassVar[Origin] = Origin.GUESS
    # A step of a differential equation, so that forcings integrate.
    continuous: ClassVar[bool] = False
    # The response is the same along every path, so one sample gives it exactly.
    linear: ClassVar[bool] = False

    @abc.abstractmethod
    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        """The state `dt` later. `noise` holds `noise_size` independent standard normal draws."""

    @property
    @abc.abstractmethod
    def origins(self) -> Any:
        """`[n, state]`: the states that paths begin from."""

    @property
    def noise_size(self) -> int:
        return 0

    @property
    def noise_kind(self) -> NoiseKind:
        return NoiseKind.NORMAL

    @property
    def timing(self) -> Clock | None:
        """Where the state keeps its time, if the step depends on it. The step must tick that clock."""
        return None

    @property
    def state_format(self) -> StateFormat:
        """The form in which observables see the visible variables, and in which starts and patterns are given."""
        return StateFormat.vector(len(self.names))

    def unflatten(self, values: Any) -> PyTree:
        """An array `[..., variable]`, such as a record's values, in the structure of `x0`."""
        return self.state_format.unflatten(values)

    def observe(self, state: jax.Array) -> jax.Array:
        """The visible variables, in the units of `scaling`."""
        return state[: len(self.names)]

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        """The state with `push` added to its visible variables."""
        return state + jnp.pad(push, (0, len(state) - len(push)))

    @property
    def kick_spreads(self) -> bool:
        """Whether a kick at once moves variables that it does not push, as through links within a row."""
        return False

    @property
    def kick_depth(self) -> int:
        """The longest chain of such links."""
        return int(self.kick_spreads)

    def steered(self, steering: Steering) -> "AbstractSystem | None":
        """A flow with an intervention on its field. None for a map, and for a flow that keeps its field to itself."""
        return None

    def impulse_responses(self, steps: int, free: np.ndarray, at: float | None) -> np.ndarray | None:
        """`[1 + draw, lag, effect, cause]` in closed form, if there is one, with all but the `free` variables held."""
        return None

    @property
    def baseline(self) -> Baseline | None:
        """What was taken out of the record that the system was fitted to."""
        return None

    def positions(self, series: Series, rows: np.ndarray | None) -> np.ndarray | None:
        """`[row, element]`: how the state ends in each row of a record, if the step depends on dates or labels.

        `rows` are the same rows of the fitted record, if they are in it.
        """
        return None

    def lift(self, visible: Any) -> Any:
        """`[n, state]`: the states that show these `[n, variable]` values."""
        if self.origins.shape[1] != len(self.names):
            raise InputError(f"{type(self).__name__} has hidden state, so it cannot begin from start=.")
        return visible

    @property
    def scaling(self) -> Scaling:
        """From what `observe` returns to the user's units."""
        return Scaling(np.zeros(len(self.names)), np.ones(len(self.names)))

    @property
    def unit(self) -> str:
        """The name of the unit of `dt`, if it has one."""
        return ""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that are set from outside."""
        return ()

    @property
    def draw_count(self) -> int:
        """How many draws of the parameters show the uncertainty of a fit."""
        return 0

    @property
    def fit_digest(self) -> str:
        """The same for all results whose draws are those of one fit."""
        return ""

    def cautions(self, steps: int) -> tuple[str, ...]:
        """What a reader should know of a run of this many steps, such as that a fit is unstable."""
        return ()

    def subdivided(self) -> tuple[Self, int]:
        """A system of shorter steps, and how many of them make one of this. The engine runs short steps faster."""
        return self, 1

    def drawn(self, index: jax.Array) -> Self:
        """The system with parameter draw `index`, counted from 1. Draw 0 is the system itself."""
        return self

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> PyTree:
        """The model without its solver and its clock, whose own branches are no kinks or jumps of the model."""
        return self.step(state, noise)

    def refined(self) -> "AbstractSystem | None":
        """The same equation with half the solver's step, on the same state and rows, to show the step's error.

        Its first `noise_size` draws must drive it along the path that they give this system.
        """
        return None

    def for_tangents(self) -> Self:
        """The same system, which may be faster for having derivatives in forward mode only."""
        return self

    @property
    def solver_tolerance(self) -> float:
        """The relative accuracy that the user has asked of a step."""
        return math.inf


class AbstractDifferentialEquation(AbstractSystem):
    """An ordinary or stochastic differential equation, whose noise is Brownian and whose step can be shortened."""

    continuous: ClassVar[bool] = True

    @abc.abstractmethod
    def step_by(self, state: jax.Array, noise: jax.Array, dt: float) -> jax.Array:
        """One step of any length up to `self.dt`."""

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        return self.step_by(state, noise, self.dt)

    @property
    def noise_kind(self) -> NoiseKind:
        return NoiseKind.MOMENTS

    def refined(self) -> AbstractSystem | None:
        return HalfSteps(self)

    @property
    def takes_any_step(self) -> bool:
        """Whether `step` and `refined` are nothing but calls of `step_by`, and no clock counts them."""
        plain = type(self).step is AbstractDifferentialEquation.step and self.timing is None
        return plain and isinstance(finer := self.refined(), HalfSteps) and finer.inner is self


class AbstractWrappedSystem(AbstractSystem):
    """Another system with a different step: a subclass gives `inner` and `step`, and overrides what else it changes."""

    if TYPE_CHECKING:

        @property
        def inner(self) -> AbstractSystem: ...
    else:
        inner: eqx.AbstractVar[AbstractSystem]

    names = property(lambda self: self.inner.names)
    dt = property(lambda self: self.inner.dt)
    origins = property(lambda self: self.inner.origins)
    noise_size = property(lambda self: self.inner.noise_size)
    noise_kind = property(lambda self: self.inner.noise_kind)
    kick_spreads = property(lambda self: self.inner.kick_spreads)
    kick_depth = property(lambda self: self.inner.kick_depth)
    timing = property(lambda self: self.inner.timing)
    state_format = property(lambda self: self.inner.state_format)
    scaling = property(lambda self: self.inner.scaling)

    def unflatten(self, values: Any) -> PyTree:
        return self.inner.unflatten(values)

    def observe(self, state: jax.Array) -> jax.Array:
        return self.inner.observe(state)

    def kick(self, state: jax.Array, push: jax.Array) -> jax.Array:
        return self.inner.kick(state, push)


class HalfSteps(AbstractWrappedSystem):
    """Two steps of half the length. A Brownian bridge splits each increment, so both follow one noise path."""

    inner: AbstractDifferentialEquation
    continuous: ClassVar[bool] = True
    noise_size = property(lambda self: 2 * self.inner.noise_size)

    def steered(self, steering: Steering) -> "HalfSteps | None":
        flow = self.inner.steered(steering)
        return HalfSteps(flow) if isinstance(flow, AbstractDifferentialEquation) else None

    def step(self, state: jax.Array, noise: jax.Array) -> jax.Array:
        for half in split_increment(noise):
            state = self.inner.step_by(state, half, self.dt / 2)
        return state

    def right_hand_side(self, state: jax.Array, noise: jax.Array, time: jax.Array) -> PyTree:
        return self.inner.right_hand_side(state, noise[: self.inner.noise_size], time)


def split_increment(noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The draws of two half steps, from those of the whole step followed by as many more."""
    whole, bridge = noise[: len(noise) // 2], noise[len(noise) // 2 :]
    return (whole + bridge) * 0.5**0.5, (whole - bridge) * 0.5**0.5
