"""How a result under `jit`, `vmap` or `grad` reports what a plain call raises."""

import enum
from collections.abc import Mapping

import jax
import jax.numpy as jnp


class Status(enum.IntEnum):
    """Zero is success. After any other value the numbers are not to be used."""

    OK = 0
    BLEW_UP = 1
    NOT_STATIONARY = 2
    CHAOTIC_GRADIENT = 3
    NOT_CONVERGED = 4
    IMPRECISE = 5

    @staticmethod
    def first_of(faults: Mapping["Status", jax.typing.ArrayLike]) -> jax.Array:
        """The first status whose fault has occurred, or `OK`."""
        return jnp.select([jnp.asarray(fault, bool) for fault in faults.values()], list(map(int, faults)), 0)
