"""All that leans on how JAX traces a program or on how XLA compiles it.

With `JAXRESP_PLAIN=1` in the environment nothing is rewritten or tuned: the engine runs `vmap` of the step in an
ordinary loop, on the same random numbers. Jaxprs are then only read, to know a model and its smoothness.
"""

from ._derivatives import differentiable as differentiable
from ._derivatives import in_forward_mode as in_forward_mode
from ._elementary import cos as cos
from ._elementary import sin as sin
from ._float64 import float64 as float64
from ._identity import Identity as Identity
from ._identity import array_bytes as array_bytes
from ._identity import identify as identify
from ._identity import with_derivative as with_derivative
from ._jaxprs import compiled_bytes as compiled_bytes
from ._jaxprs import hoist as hoist
from ._jaxprs import inside_jit as inside_jit
from ._jaxprs import operation_count as operation_count
from ._loops import MOST_OVERLAPS as MOST_OVERLAPS
from ._loops import Step as Step
from ._loops import as_one_function as as_one_function
from ._loops import in_blocks as in_blocks
from ._loops import step_by_step as step_by_step
from ._loops import stored as stored
from ._loops import sum_of_slices as sum_of_slices
from ._loops import together as together
from ._rewrite import unrolled as unrolled
from ._rewrite import with_paths_last as with_paths_last
from ._smoothness import Smoothness as Smoothness
from ._smoothness import Source as Source
from ._smoothness import smoothness as smoothness
from ._switch import compiler_options as compiler_options
from ._switch import is_plain as is_plain
