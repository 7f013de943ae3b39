"""Float64 for a while, for a function that is also traced in float32."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_one_at_a_time = threading.RLock()


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """`jax.enable_x64`, under which the NumPy arrays in a closure are converted afresh.

    JAX remembers the conversion of an array by its identity, whatever the precision. A program traced here would get
    the float32 constants of an earlier one, and a later one would get these. A view has an identity of its own.
    """
    dtypes: Any = sys.modules.get("jax._src.dtypes")
    views: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    with _one_at_a_time, jax.enable_x64(True):
        if (convert := getattr(dtypes, "canonicalize_value", None)) is None:
            yield
            return

        def convert_a_view(value: object) -> object:
            if type(value) is np.ndarray and value.dtype.itemsize >= 8 and jax.config.read("jax_enable_x64"):
                if len(views) > 256:  # a long run passes many arrays, and only a trace needs the same view again
                    views.clear()
                value = views.setdefault(id(value), (value, value.view()))[1]
            return convert(value)

        dtypes.canonicalize_value = convert_a_view
        try:
            yield
        finally:
            dtypes.canonicalize_value = convert
