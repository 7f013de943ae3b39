"""Responses straight from a record, with no simulation."""

from ._bases import Polynomials as Polynomials
from ._bases import ladder as ladder
from ._curves import assemble as assemble
from ._curves import lifetime as lifetime
from ._curves import with_inputs_held as with_inputs_held
from ._direct import direct_curves as direct_curves
from ._direct import farthest as farthest
from ._koopman import koopman_response as koopman_response
from ._linear import linear_response as linear_response
from ._score import best_basis as best_basis
from ._score import debiased_response as debiased_response
from ._score import score_response as score_response
