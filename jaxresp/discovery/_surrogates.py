"""A test against surrogates that are shifted in time, which stops early where there is clearly no link."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .. import arguments
from ..findings import Finding
from ._question import GraphQuestion

FEWEST, USUAL_MOST, MOST = 100, 2000, 10_000
# By default, a pair that several of this many surrogates beat gets no more of them.
FIRST_LOOK = 31


class ShiftTest(NamedTuple):
    shifts: np.ndarray  # in rows: none, for the record itself, and then one for each surrogate
    early: int  # the shifts of the first look
    needed: int  # the surrogates with which a lone link can pass the correction for many tests
    fdr: float

    @classmethod
    def of(
        cls, question: GraphQuestion, surrogates: int | None, rows: int, memory: int, generator: np.random.Generator
    ) -> "ShiftTest":
        needed = int(np.ceil(question.tested.sum() / question.fdr))
        count = min(max(needed, FEWEST), USUAL_MOST) if surrogates is None else surrogates
        count, margin = arguments.count("surrogates", count, 0, MOST), min(max(rows // 20, 2 * memory), rows // 3)
        shifts = generator.choice(np.arange(margin, rows - margin), count, replace=count > rows - 2 * margin)
        return cls(np.append(0, shifts), 1 + (FIRST_LOOK if surrogates is None else count), needed, question.fdr)

    def goes_on(self, statistics: np.ndarray) -> np.ndarray:
        """Whether the statistics `[..., shift]` of the first look leave a link possible."""
        beaten = (statistics[..., 1:] >= statistics[..., :1]).sum(axis=-1)
        return (beaten < max(3, self.fdr * self.early)) & (self.early < len(self.shifts))

    def findings(self) -> list[Finding]:
        if len(self.shifts) >= self.needed:
            return []
        text = (
            f"With {len(self.shifts) - 1} surrogates a lone link cannot pass the correction: that takes {self.needed}."
        )
        return [Finding("few_surrogates", text)]


def p_value_of(statistics: np.ndarray) -> np.ndarray:
    """For `[..., shift]`. It counts the record itself, and so is never zero."""
    return (statistics >= statistics[..., :1]).mean(axis=-1)


def z_score_of(statistics: np.ndarray) -> float:
    spread = np.std(statistics[1:]) if len(statistics) > 1 else 0
    return (statistics[0] - statistics[1:].mean()) / spread if spread > 0 else -ndtri(p_value_of(statistics) / 2)
