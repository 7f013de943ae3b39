"""Which start and which noise each sample has. This depends on the counts alone, never on the machine."""

import math
from typing import NamedTuple

import jax
import numpy as np

from ._tracing import namespace

# Errors come from the scatter between this many groups of samples that share neither a burn-in nor a start.
GROUPS = 64
# Paths come in blocks of this many, each of which gives up to ROUNDS samples for one burn-in. A pilot's worth will do
# for a run that it can hold.
BLOCK = 512
ROUNDS = 32
PILOT = 256  # the paths of a trial run, and of a chunk on a CPU
FEWEST_GROUPS = 16
Array = np.ndarray | jax.Array


class Sampling(NamedTuple):
    """`samples` laid out in slots: slot `s` is round `s // paths` of path `s % paths`, in column `s % groups`.

    With `pool` given starts, slots take them in turn. Each pass through the pool is padded to whole rows of
    columns, so that one start always falls in the same group.
    """

    samples: int
    pool: int = 0
    groups: int = GROUPS

    @property
    def few(self) -> bool:
        """Whether there are so few samples that each is a group, and one short row holds them all."""
        return self.groups < FEWEST_GROUPS

    @property
    def period(self) -> int:
        """The samples in one pass: the pool, repeated if it is smaller than a row."""
        return self.pool * max(1, self.groups // self.pool) if self.pool else self.groups

    @property
    def padded_period(self) -> int:
        return math.ceil(self.period / self.groups) * self.groups

    @property
    def slots(self) -> int:
        passes, rest = divmod(self.samples, self.period)
        return passes * self.padded_period + rest

    @property
    def paths(self) -> int:
        return min(
            self.slots, PILOT if self.slots <= PILOT * ROUNDS else BLOCK * math.ceil(self.slots / (BLOCK * ROUNDS))
        )

    @property
    def rounds(self) -> int:
        return math.ceil(self.slots / self.paths)

    @property
    def clusters(self) -> np.ndarray:
        """The group of each column. With one start only the noise varies, so nothing is shared."""
        return np.arange(self.groups) % (self.pool if self.pool > 1 else self.groups)

    def window(self, first: int, width: int) -> "Window":
        """The slots of `width` paths from the `first` on."""
        slots = np.arange(ROUNDS) * self.paths + first
        lanes = np.minimum(self.slots - slots, self.paths - first).clip(0, width)
        numbers = first, slots % self.padded_period, lanes, self.padded_period, self.period, max(self.pool, 1)
        return Window(*(np.asarray(number, np.uint32) for number in numbers))

    def counts(self, first: int, width: int, rounds: slice = slice(None)) -> np.ndarray:
        """`[column]`: how many of those slots are in use."""
        begins = np.arange(ROUNDS)[rounds] * self.paths + first
        ends = np.maximum(begins, np.minimum(begins + min(width, self.paths - first), self.slots))

        def below(slots: np.ndarray) -> np.ndarray:
            in_column = lambda places: -((np.arange(self.groups) - np.minimum(places, self.period)) // self.groups)
            passes, places = np.divmod(slots[:, None], self.padded_period)
            return (passes * in_column(self.period) + in_column(places)).sum(axis=0)

        return below(ends) - below(begins)


class Window(NamedTuple):
    """A chunk's slots in a few numbers of 32 bits, from which a device works out the rest."""

    first: Array  # path
    places: Array  # [round]: of its slot in the padded period
    lanes: Array  # [round]: how many paths have a slot
    padded_period: Array
    period: Array
    pool: Array

    def paths(self, width: int) -> Array:
        return self.first + namespace(self.first).arange(width, dtype=np.uint32)

    def picks(self, width: int) -> tuple[Array, Array]:
        """`[round, path]`: the start that each slot takes from the pool, and whether it is in use."""
        lane = namespace(self.first).arange(width, dtype=np.uint32)
        place = (self.places[:, None] + lane) % self.padded_period
        return place % self.pool, (lane < self.lanes[:, None]) & (place < self.period)
