"""Which start and which noise each sample has. This depends on the counts alone, never on the machine."""

import math
from typing import NamedTuple

import numpy as np

# Errors come from the scatter between this many groups of samples that share neither a burn-in nor a start.
GROUPS = 64
# Paths come in blocks of this many, each of which gives up to ROUNDS samples for one burn-in.
BLOCK = 512
ROUNDS = 32
FEWEST_GROUPS = 16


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
        return min(self.slots, BLOCK * math.ceil(self.slots / (BLOCK * ROUNDS)))

    @property
    def rounds(self) -> int:
        return math.ceil(self.slots / self.paths)

    @property
    def clusters(self) -> np.ndarray:
        """The group of each column. With one start only the noise varies, so nothing is shared."""
        return np.arange(self.groups) % (self.pool if self.pool > 1 else self.groups)

    def picks(self, paths: np.ndarray) -> np.ndarray:
        """`[round, path]`: the start that each sample takes from the pool, or -1 for an unused slot."""
        slot = np.arange(ROUNDS)[:, None] * self.paths + paths.astype(np.int64)
        place = slot % self.padded_period
        used = (paths < self.paths) & (slot < self.slots) & (place < self.period)
        return np.where(used, place % max(self.pool, 1), -1).astype(np.int32)
