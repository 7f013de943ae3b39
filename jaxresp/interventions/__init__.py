"""Experiments on a system."""

from ._cloning import generalized_lyapunov as generalized_lyapunov
from ._correlation import correlation as correlation
from ._correlation import memory_time as memory_time
from ._counterfactual import counterfactual as counterfactual
from ._experiment import groups_for as groups_for
from ._gradients import as_vector as as_vector
from ._intervene import intervene as intervene
from ._kick_size import or_at_rest as or_at_rest
from ._lyapunov import lyapunov as lyapunov
from ._parameters import Parameters as Parameters
from ._response import response as response
from ._response import samples_needed as samples_needed
from ._simulate import simulate as simulate
from ._step_error import RICHARDSON as RICHARDSON
from ._step_error import finer_model as finer_model
