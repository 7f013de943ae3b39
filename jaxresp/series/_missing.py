"""Numbers that stand for a missing value."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..errors import InputError
from ..findings import Finding

NINES = (999, 999.9, 999.99, 999.999, 9999.9, 9999.99, 99999.9, 9.99e8, 9.99e33, *(10**n - 1 for n in range(4, 11)))
FILLS = (32767, 32768, 2**31 - 1, 2**31, 1e20, 1e30, 1e31, 3e33, 1e34, 1e35, 1e36, 9.96921e36, 3.4028235e38)
CODES = np.array([-99, -99.9, -99.99, -99.999, *(sign * code for code in NINES + FILLS for sign in (1, -1))])
# These are also ordinary values, so they must stand out more: near nines, repeated digits and the ends of number types.
LOOKALIKES = [digit * (10**n - 1) // 9 for digit in (7, 8) for n in range(3, 8)] + [6999, 7999, 65535, 2**32 - 1]
LOOKALIKES += [10**n - less for n in range(3, 8) for less in (2, 3)] + [10.0**n for n in range(6, 39)]
DOUBTFUL_CODES = np.array([-9, -9.9, -9.99, -9.999, 99, 99.9, 99.99, *LOOKALIKES, *(-code for code in LOOKALIKES)])
# These are sought inside a column's range too.
COMMONEST_CODES = (-999, -9999, -99.9, -99.99, -999.9)


def mask_missing_codes(
    values: np.ndarray, names: tuple[str, ...], missing: Iterable[float] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Read the `missing` codes as NaN, or else the usual ones where they stand out."""
    found: dict[float, dict[int, int]] = {}
    for column, code in _usual_codes(values) if missing is None else _everywhere(values, _given_codes(missing)):
        # A code that was stored in single precision is a little off.
        if (coded := np.isin(values[:, column], (code, float(np.float32(code))))).any():
            values = values if found else values.copy()
            values[coded, column] = np.nan
            found.setdefault(code, {})[column] = int(coded.sum())
    return values, tuple(_finding(code, counts, names) for code, counts in found.items())


def _given_codes(missing: Iterable[float] | float) -> list[float]:
    try:
        return [float(code) for code in (missing if isinstance(missing, Iterable) else [missing])]
    except (TypeError, ValueError):
        raise InputError(f"missing must be a list of numbers, such as [-999], not {missing!r}.") from None


def _finding(code: float, counts: dict[int, int], names: tuple[str, ...]) -> Finding:
    where = ", ".join(repr(names[column]) for column in counts) if len(counts) < 6 else f"{len(counts)} columns"
    total = sum(counts.values())
    noun, verb = ("value", "was") if total == 1 else ("values", "were")
    text = f"{total:,} {noun} of {code:g} in {where} {verb} read as missing."
    return Finding("missing_code", text, (names[column] for column in counts))


def _everywhere(values: np.ndarray, codes: Iterable[float]) -> Iterator[tuple[int, float]]:
    return ((column, float(code)) for code in codes for column in range(values.shape[1]))


def _usual_codes(values: np.ndarray) -> list[tuple[int, float]]:
    # NumPy reduces short rows slowly, so many are laid side by side first.
    cut = len(values) // 64 * 64
    wide = values[:cut].reshape(cut // 64, 64 * values.shape[1])
    ends = [extreme.reduce(wide, initial=np.nan).reshape(64, -1) for extreme in (np.fmin, np.fmax)]
    few = np.vstack([*ends, values[cut:]])
    extremes = np.stack([np.fmin.reduce(few), np.fmax.reduce(few)], axis=1)
    suspects = _among(extremes, np.concatenate([CODES, DOUBTFUL_CODES])).any(axis=1)
    for code in (code for code in COMMONEST_CODES if (extremes[:, 0] < code).any()):
        suspects |= np.bincount(np.flatnonzero(values == code) % len(extremes), minlength=len(extremes)) > 9
    found = [(column, code) for column in np.flatnonzero(suspects).tolist() for code in _codes_of(values[:, column])]
    # A negative code that one column has shown is the whole table's, also where it lies among ordinary values.
    return [*found, *_everywhere(values, sorted({code for _, code in found if code < -99}))]


def _codes_of(column: np.ndarray) -> Iterator[float]:
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    sure = _among(levels, CODES)
    coded = sure | _among(levels, DOUBTFUL_CODES)
    rest, weights = levels[~coded], counts[~coded]
    if len(rest) == 0:
        return
    spread = np.sqrt(np.average((rest - np.average(rest, weights=weights)) ** 2, weights=weights))
    for level, count, is_sure in zip(levels[coded].tolist(), counts[coded], sure[coded], strict=True):
        distance = max(rest[0] - level, level - rest[-1])
        if is_sure:
            # A spike that no ordinary value comes near in number cannot be the tail of a distribution.
            spike = level < 0 and count > 4 * weights.max()
            apart = (
                distance > 3 * spread
                or level < 0 <= rest[0]
                or (spike and (distance > 0 or (count > 9 and len(rest) > 50)))
            )
        else:
            apart = len(rest) > 5 and distance > (4 if count > 2 or level % 1 else 50) * spread
        if apart:
            yield level


def _among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    codes = np.sort(codes)
    nearest = codes[np.searchsorted((codes[1:] + codes[:-1]) / 2, values)]
    return np.abs(values - nearest) <= 2e-7 * np.abs(nearest)
