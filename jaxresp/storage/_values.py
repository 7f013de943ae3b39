"""Values as JSON and a list of arrays. Each dict in the JSON is tagged by its first key."""

import dataclasses
import datetime
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import InputError
from ._schema import NAME_OF, SCHEMAS

Json = Any  # recursive, and checked by the patterns of `decode`
COLLECTIONS = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
DATE_PARTS = "year", "month", "day", "hour", "minute", "second", "microsecond"


def encode(value: Any, arrays: list[np.ndarray], place: str) -> Json:
    """Arrays are appended to `arrays`. `place` says where the value stands, for a message."""
    kind, inner = type(value), lambda item, step="": encode(item, arrays, f"{place}{step}")
    library = kind.__module__.partition(".")[0]  # so that no library is imported just to ask
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if np.isfinite(value) else {"float": repr(value)}
    if kind is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return {"key": inner(jax.random.key_data(value)), "generator": str(jax.random.key_impl(value))}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": inner(value.ravel().tolist()), "shape": value.shape}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if kind in COLLECTIONS.values():
        return {kind.__name__: [inner(item, f"[{at}]") for at, item in enumerate(value)]}
    if kind is dict:
        return {"dict": [[inner(key), inner(item, f"[{key!r}]")] for key, item in value.items()]}
    if name := NAME_OF.get(f"{kind.__module__}.{kind.__qualname__}"):
        fields = SCHEMAS[name].attributes.items()
        return {"type": name, "fields": {field: inner(getattr(value, own), f".{own}") for field, own in fields}}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if library == "cftime":
        return {"calendar": value.calendar, "date": [getattr(value, part) for part in DATE_PARTS]}
    if library == "xarray" and kind.__name__ == "DataArray":
        return {"labelled": inner(value.to_dict(data="array"))}
    if library == "sympy" or hasattr(value, "free_symbols"):
        from ._formulas import encode_formula

        return {"formula": encode_formula(value, place)}
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        inner(getattr(value, field.name), f".{field.name}")  # to name the part that is code
    raise InputError(
        f"Cannot save {place}: it is a {kind.__name__}, and a file holds only data and jaxresp's own objects. "
        "Keep your functions in your program, and save the results."
    )


def decode(node: Json, array: Callable[[int], np.ndarray]) -> Any:
    """The inverse of `encode`. `array` reads one of its arrays."""
    inner = lambda node: decode(node, array)
    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"float": text}:
            return float(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"key": data, "generator": generator}:
            return jax.random.wrap_key_data(inner(data), impl=generator)
        case {"objects": items, "shape": shape}:
            return np.fromiter(inner(items), object).reshape(shape)
        case {"array": index}:
            return array(index)
        case {"scalar": index}:
            return array(index)[()]
        case {"dict": pairs}:
            return {inner(key): inner(item) for key, item in pairs}
        case {"type": name, "fields": dict(fields)}:
            if name not in SCHEMAS:
                raise InputError(f"this release has no {name!r}. Upgrade.")
            return SCHEMAS[name].build({field: inner(item) for field, item in fields.items()})
        case {"calendar": calendar, "date": parts}:
            import cftime

            return cftime.num2date(0, "days since 2000-01-01", calendar).replace(
                **dict(zip(DATE_PARTS, parts, strict=True))
            )
        case {"date": text}:
            return (datetime.datetime if "T" in text else datetime.date).fromisoformat(text)
        case {"labelled": parts}:
            import xarray as xr

            return xr.DataArray.from_dict(inner(parts))
        case {"formula": tree}:
            from ._formulas import decode_formula

            return decode_formula(tree)
    ((name, items),) = dict(node).items()
    return COLLECTIONS[name](map(inner, items))
