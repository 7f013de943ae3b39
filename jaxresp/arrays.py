"""The array API, through which one piece of code runs in NumPy, without compiling, or in JAX."""

from types import ModuleType
from typing import Any

import numpy as np

# A NumPy or a JAX array. The standard has no static type that both satisfy.
Array = Any


def namespace(*arrays: Array) -> ModuleType:
    """The module of array functions for these: JAX's if any of them is its own, and otherwise NumPy."""
    spaces = (array.__array_namespace__() for array in arrays if hasattr(array, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)
