"""`OptimalForcing`: the pattern of causes that moves the effects most."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from .. import arguments
from ..errors import InputError
from ..findings import Finding
from ._bands import Uncertain

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse.linalg import LinearOperator

LARGEST_DENSE = 32
NOISY = 0.2  # of the gain


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class OptimalForcing:
    """The leading singular vector of the response at one lag. It unpacks as `pattern, gain`.

    Attributes:
        pattern: `[cause]`, of unit Euclidean length in the causes' own units, with its largest element positive.
        gain: The length of `change`.
        se: The standard error of the gain, with the amount by which the errors of the response inflate it.
        change: `[effect]`, what the pattern does to the effects.
    """

    pattern: np.ndarray
    gain: float
    se: float
    change: np.ndarray
    lag: float
    causes: tuple[str, ...]
    effects: tuple[str, ...]
    findings: tuple[str, ...] = ()

    @classmethod
    def of(cls, response: Uncertain, lag: float, causes: tuple[str, ...], effects: tuple[str, ...]) -> Self:
        """From the response `[effect, cause]` at one lag."""
        matrix, scatter, draws, step_error = response[:4]
        if matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise InputError("An optimal forcing needs one finite response, and not a batch of them.")
        spread = None if draws is None else (draws - draws.mean(axis=0)) / (len(draws) - 1) ** 0.5
        parts = 0 * matrix[None], scatter, spread, None if step_error is None else step_error[None]
        deviations = np.concatenate([part for part in parts if part is not None])  # their squares sum to the variance
        pattern = leading_pattern(matrix) if matrix.any() else np.eye(1, len(causes))[0]
        change = matrix @ pattern
        gain = float(np.linalg.norm(change))
        direction = change / (gain or 1)
        variance = ((deviations @ pattern @ direction) ** 2).sum()
        # To second order, noise raises a squared singular value by its own squares along the two singular vectors.
        excess = ((deviations @ pattern) ** 2).sum() + ((direction @ deviations) ** 2).sum() - 2 * variance
        inflation = gain - max(gain**2 - excess, 0) ** 0.5
        findings = noisy_pattern(gain, gain - inflation)
        return cls(pattern, gain, float(np.hypot(variance**0.5, inflation)), change, lag, causes, effects, findings)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cause, with its `weight` in the pattern."""
        import pandas as pd

        return pd.DataFrame({"cause": self.causes, "weight": self.pattern})

    def __iter__(self) -> Iterator[np.ndarray | float]:
        return iter((self.pattern, self.gain))

    def __repr__(self) -> str:
        title = f"Optimal forcing of {arguments.listed(self.effects, 4)} at lag {self.lag:g}"
        largest = self.to_frame().iloc[np.argsort(-np.abs(self.pattern), kind="stable")[:12]]
        table = largest.to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([f"{title}: gain {self.gain:.4g} +- {self.se:.2g}", *self.findings, table])


def leading_pattern(operator: "np.ndarray | LinearOperator") -> np.ndarray:
    """The leading right singular vector. Lanczos's method finds that of a large operator from products alone."""
    from scipy.sparse.linalg import svds

    rows, columns = operator.shape
    if min(rows, columns) > LARGEST_DENSE:
        first = np.random.default_rng(0).standard_normal(min(rows, columns))
        pattern = svds(operator, 1, tol=1e-3, v0=first)[2][0]  # type: ignore
    else:
        dense = operator @ np.eye(columns) if columns <= rows else (operator.T @ np.eye(rows)).T  # type: ignore
        pattern = np.linalg.svd(np.asarray(dense), full_matrices=False)[2][0]
    return pattern * np.sign(pattern[np.argmax(np.abs(pattern))])


def noisy_pattern(apparent: float, real: float) -> tuple[Finding, ...]:
    """A finding if much of a pattern's apparent gain is noise."""
    if real >= (1 - NOISY) * apparent:
        return ()
    text = "Much of this pattern is noise, so a better one may exist. Use more samples or data, or a shorter lag."
    return (Finding("noisy pattern", text),)
