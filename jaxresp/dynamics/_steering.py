"""An intervention on the field of a flow."""

from typing import NamedTuple

from ..arrays import Array


class Steering(NamedTuple):
    """`dx = free * (field dt + noise) + rate dt`. Both are `[variable]`, in the system's own units."""

    free: Array  # 0 for a variable that is held, and otherwise 1
    rate: Array  # for each unit of time

    def field(self, value: Array) -> Array:
        return self.free * value + self.rate
