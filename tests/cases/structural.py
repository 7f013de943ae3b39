"""A structural model with a curved link."""

import functools

import numpy as np

import jaxresp as jxr

from .linear import recursion


@functools.cache
def fitted():
    record = recursion(lambda x: np.array([0.6 * x[0], 0.4 * x[1] + 2 * np.tanh(x[0])]), 2, 1000, 0)
    return jxr.analyze(record, horizon=3).model


CASES = {"StructuralModel": fitted}
