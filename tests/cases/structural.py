"""Structural models, with a curved link and with a seasonal one."""

import functools

import numpy as np
import pandas as pd

import jaxresp as jxr

from .linear import recursion


@functools.cache
def fitted():
    record = recursion(lambda x: np.array([0.6 * x[0], 0.4 * x[1] + 2 * np.tanh(x[0])]), 2, 1000, 0)
    return jxr.analyze(record, horizon=3).model


@functools.cache
def seasonal():
    values, months = np.random.default_rng(0).standard_normal((600, 2)), pd.date_range("1970", periods=600, freq="MS")
    values[1:, 1] += np.cos(np.arange(599) * np.pi / 6) * values[:-1, 0]
    return jxr.analyze(pd.DataFrame(values, months), horizon=3).model


CASES = {"StructuralModel": fitted, "seasonal StructuralModel": seasonal}
