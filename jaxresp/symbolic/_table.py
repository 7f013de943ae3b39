"""The user's `X` and `y` as checked float64 arrays."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .. import arguments
from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike


# Columns by name, or an array `(row, variable)`.
Columns: TypeAlias = "ArrayLike | pd.DataFrame | dict[str, ArrayLike]"


def columns_of(X: Any, names: Iterable[str] | None = None) -> tuple[np.ndarray, tuple[str, ...]]:
    """`[variable, row]` and the names. A DataFrame or a dict names its own columns."""
    if isinstance(X, dict) or hasattr(X, "columns"):
        pairs = [(str(name), numbers(f"Column {str(name)!r}", column)) for name, column in X.items()]
        if len({column.shape for _, column in pairs}) > 1 or any(column.ndim != 1 for _, column in pairs):
            raise InputError("Every column of X must be a list of numbers of the same length.")
        values, own = np.array([column for _, column in pairs]).T, [name for name, _ in pairs]
    else:
        values, own = numbers("X", X), None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[1] == 0:
        raise InputError(f"X must be a table of shape (row, variable), not {values.shape}.")
    return np.ascontiguousarray(values.T), arguments.variable_names(own if names is None else names, values.shape[1])


def columns_named(X: Any, names: Sequence[str]) -> np.ndarray:
    """`[variable, row]`: by name if `X` has those names, and otherwise by position."""
    if isinstance(X, dict) or hasattr(X, "columns"):
        own = {str(name): column for name, column in X.items()}
        if any(name in own for name in names):
            arguments.positions("The expression", names, list(own))
            X = {name: own[name] for name in names}
    elif len(names) > 1 and np.ndim(X) == 1:
        X = [X]
    columns = columns_of(X)[0]
    if len(columns) != len(names):
        raise InputError(f"X has {len(columns)} columns, but the variables are {arguments.listed(names)}.")
    return columns


def one_column(name: str, values: object, rows: int) -> np.ndarray:
    column = numbers(name, values)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} must hold one number for each of the {rows} rows of X, not the shape {column.shape}.")
    return column.reshape(rows)


def numbers(name: str, values: Any) -> np.ndarray:
    if getattr(getattr(values, "dtype", None), "kind", "") in ("c", "m", "M"):
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, in rows of one length: {error}.") from error
