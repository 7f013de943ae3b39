"""The structural model of a record: one fit, from which its graph, its system and its response are all read."""

from ._direct import total_and_direct as total_and_direct
from ._fit import Structure as Structure
from ._fit import fit_structure as fit_structure
from ._knowledge import Knowledge as Knowledge
from ._model import StructuralModel as StructuralModel
from ._response import simulated_response as simulated_response
from ._survey import curved_terms as curved_terms
from ._terms import Term as Term
