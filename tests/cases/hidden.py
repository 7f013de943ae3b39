import functools
from unittest import mock

import numpy as np
from scipy.signal import lfilter

import jaxresp as jxr
from jaxresp.surrogates import _state_search

NUMERATOR, DENOMINATOR = [0, 0.2, 0.1], [1, -1.4, 0.65]


def machine(rows, seed=0, noise=0.02):
    """A resonance with two hidden states, behind a sensor that saturates. Also the resonance's own output."""
    inputs, errors = np.random.default_rng(seed).standard_normal((2, rows))
    inner = lfilter(NUMERATOR, DENOMINATOR, inputs)
    return jxr.Series(np.column_stack([5 + 2 * np.tanh(inner) + noise * errors, inputs]), names=["y", "u"]), inner


@functools.cache
def fitted():
    """Through every stage, with few steps in each."""
    with mock.patch.object(_state_search, "WORK", _state_search.WORK / 80):
        return jxr.surrogates.StateSpace.fit(machine(3500)[0], inputs=["u"], states=2, draws=32)


CASES = {"StateSpace": fitted}
