"""How many paths a device steps at once."""

import equinox as eqx

from .. import parallel
from ._model import Model
from ._sampling import FEWEST_GROUPS, PILOT

LARGE_STATE = 256  # from here, a CPU steps so few paths at once that they make the fewest groups
# A step of this many operations for each element of the state is mostly matrix products, which want many columns.
DENSE = 300
MOST_LANES = 2**20
MEMORY_SHARE = 8  # a chunk takes one part in this many, and two calls are in flight


class Layout(eqx.Module):
    groups: int = eqx.field(static=True)
    fold: int = eqx.field(static=True)  # rounds that run side by side
    tiles: int = eqx.field(static=True, default=1)  # parts of a round that run one after another


def tile_width(model: Model) -> int:
    """The paths whose arrays stay in a CPU's cache through a step."""
    size = model.system.origins.shape[1]
    if not parallel.on_cpu():
        return 2**30
    if size <= 16 or model.cost > DENSE * size:
        return PILOT
    return PILOT // 4 if size < LARGE_STATE else 2 * FEWEST_GROUPS if size < 4 * LARGE_STATE else FEWEST_GROUPS


def chunk_on_a_cpu(model: Model, groups: int) -> tuple[int, Layout]:
    return PILOT, Layout(groups, 1, PILOT // max(tile_width(model), groups))
