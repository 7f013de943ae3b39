"""`Trajectories`: what `simulate` returns under `jit`, `vmap` or `grad`."""

from typing import TYPE_CHECKING

import equinox as eqx
import jax
import numpy as np

from ..errors import InputError, NumericalError
from ..series import Series
from ._status import Status

if TYPE_CHECKING:
    import pandas as pd


class Trajectories(eqx.Module):
    """A simulated record as a pytree, with the attributes of the `Series` that a plain call gives.

    Attributes:
        values: `[row, variable]`, with the trajectories one after another.
        status: A `Status`.
    """

    values: jax.Array
    status: jax.Array
    names: tuple[str, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    unit: str = eqx.field(static=True)
    count: int = eqx.field(static=True)

    @property
    def trajectory(self) -> np.ndarray:
        """`[row]`, the number of each row's run."""
        return np.arange(len(self)) // (len(self) // self.count)

    @property
    def tick(self) -> np.ndarray:
        """`[row]`, each row's place in its run."""
        return np.arange(len(self)) % (len(self) // self.count)

    def to_series(self) -> Series:
        """The record, outside any transformation."""
        if self.values.ndim != 2:
            raise InputError("This is a batch of records. Take one with jax.tree.map(lambda a: a[0], batch).")
        if self.status:
            raise NumericalError(f"The simulation failed, with the status {Status(int(self.status)).name}.")
        runs = np.asarray(self.values, float).reshape(self.count, -1, len(self.names))
        return Series(runs, names=self.names, dt=self.dt, missing=()).replace(unit=self.unit)

    def to_frame(self) -> "pd.DataFrame":
        return self.to_series().to_frame()

    def __len__(self) -> int:
        return self.values.shape[-2]
