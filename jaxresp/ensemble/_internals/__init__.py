"""All that leans on how JAX traces a program or on how XLA compiles it."""

from ._identity import Identity as Identity
from ._identity import array_bytes as array_bytes
from ._identity import identify as identify
from ._identity import with_derivative as with_derivative
