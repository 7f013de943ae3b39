"""Stationary averages, and their derivatives to a system's parameters."""

from ._average import average as average
from ._forcing import optimal_forcing as optimal_forcing
from ._sensitivity import gradient as gradient
from ._sensitivity import sensitivity as sensitivity
