"""Experiments on a system."""

from ._cloning import generalized_lyapunov as generalized_lyapunov
from ._correlation import correlation as correlation
from ._correlation import memory_time as memory_time
from ._counterfactual import counterfactual as counterfactual
from ._intervene import intervene as intervene
from ._lyapunov import lyapunov as lyapunov
from ._response import response as response
from ._response import samples_needed as samples_needed
from ._simulate import simulate as simulate
