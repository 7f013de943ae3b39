"""Noticing where float32 is not enough, and running again in float64."""

import contextvars
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

from .. import internals
from ..errors import NumericalError
from ._model import Model
from ._probes import Probe
from ._tracing import namespace

Result = TypeVar("Result")
# Rounding may be this share of a step's change before float64 is taken, and this share before it must be.
COARSE, RUINOUS = 1e-3, 3e-2
# A solver cannot meet a tolerance of fewer units of rounding than this.
FINEST_TOLERANCE = 64

_may_widen = contextvars.ContextVar("may_widen", default=False)


class _NeedsFloat64(Exception):
    def __init__(self, cause: str, essential: bool) -> None:
        self.cause, self.essential = cause, essential


def in_enough_precision(model: Model, restage: Callable[[], Model], run: Callable[[Model], Result]) -> Result:
    """`run(model)`, or `run(restage())` with float64 enabled if `require_precision` finds that it is needed.

    Precision cannot change within a trace, so there the result's status tells of it.
    """
    if model.traced or epsilon() < 1e-10:
        return run(model)
    token = _may_widen.set(True)
    try:
        require_precision(model, model.system.solver_tolerance < FINEST_TOLERANCE * epsilon(), False, "rtol is tiny")
        return run(model)
    except _NeedsFloat64 as error:
        lack = error
    finally:
        _may_widen.reset(token)
    with internals.float64():
        try:
            wider = restage()
        except (TypeError, ValueError) as error:  # such as a convolution with float32 weights in a closure
            problem = f"Float32 is too coarse here, since {lack.cause}, and the model fails in float64: {error}"
        else:
            return run(wider)
    if lack.essential:
        raise NumericalError(f"{problem} Subtract a typical value from the state, or write the model for float64.")
    warnings.warn(f"{problem} It ran in float32.", stacklevel=3)
    return run(model)


def require_precision(model: Model, wanted: Any, essential: Any, cause: str) -> Any:
    """In a plain call, run again in float64 if that is `wanted`, and refuse if more is `essential` but not to be had.

    Returns:
        Under a trace, whether it is essential.
    """
    if model.traced:
        return essential
    if (wanted or essential) and _may_widen.get():
        raise _NeedsFloat64(cause, bool(essential))
    if essential:
        raise NumericalError(f"{jnp.result_type(float)} is too coarse here, since {cause}. Subtract a typical value.")
    return False


def check_rounding(model: Model, states: Any, near: Probe, growth: Any = 1) -> Any:
    """Compare the rounding of `[state, path]`, which may yet grow by a factor, with how far they move in a step."""
    xp, free = namespace(states, near, growth), model.free
    with np.errstate(all="ignore"):
        rounding = epsilon() * growth * xp.sqrt((states.astype(float) ** 2).mean(axis=1))
        motion = xp.sqrt((near.change.astype(float) ** 2).mean(axis=1)) * free
    moving, driven = motion > 0, (near.by_noise != 0).any(axis=1) & free
    coarse = (moving & (rounding > COARSE * motion)).any() | (~moving.any() & (rounding * free > 0).any())
    ruinous = (driven & (rounding > RUINOUS * growth * motion)).any()
    return require_precision(model, coarse, ruinous, "the state is large beside its change in a step")


def check_collapse(model: Model, states: np.ndarray) -> None:
    """Rounding can drop the paths of a chaotic map onto a fixed point or a short cycle, which they never leave.

    The sign of it is an element in which a few paths agree to the last bit, while most differ.
    """
    if model.traced or model.system.noise_size or model.system.continuous:
        return
    ordered = np.sort(states[model.free], axis=1)
    alike = np.diff(ordered, axis=1) == 0
    wide = np.ptp(ordered, axis=1) > 1e5 * epsilon() * np.abs(ordered).max(axis=1)
    collapsed = wide & (alike[:, 1:] & alike[:, :-1]).any(axis=1) & (alike.mean(axis=1) < 0.75)
    require_precision(model, collapsed.any(), False, "rounding makes distinct paths meet")


def epsilon() -> float:
    return float(jnp.finfo(jnp.result_type(float)).eps)
