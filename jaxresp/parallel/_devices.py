"""One item of a batch on each device. No item talks to another, so the answer does not depend on their number."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import _threads
from ._processes import gather

Item = TypeVar("Item")
Result = TypeVar("Result")
ALIGNMENT = 64  # bytes


def local_devices() -> list[Any]:
    """The devices that this process works on: the one that `jax.default_device` names, or else all."""
    chosen = jax.default_device.value
    if chosen is None:
        return jax.local_devices()
    return jax.local_devices(backend=chosen)[:1] if isinstance(chosen, str) else [chosen]


def home_device() -> Any:
    """Where to put what one device works on. None if there is no choice: a committed array compiles anew."""
    return None if jax.default_device.value is None and jax.local_device_count() == 1 else local_devices()[0]


def device_count() -> int:
    """Over all processes."""
    return jax.device_count() if jax.default_device.value is None else jax.process_count()


def backend() -> str:
    return local_devices()[0].platform


def on_cpu() -> bool:
    return backend() == "cpu"


def host_device() -> Any:
    """A CPU, for work that is too narrow for an accelerator."""
    try:
        return local_devices()[0] if on_cpu() else jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # the user has left it out of JAX_PLATFORMS
        return local_devices()[0]


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order, in threads that keep the caller's default device."""
    device = jax.default_device.value

    def call(item: Item) -> Result:
        with jax.default_device(device):
            return function(item)

    return _threads.spread(call, items)


def device_memory() -> int:
    """The bytes that an accelerator offers."""
    return (local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that a CPU device uses where it lies, so that pages which nothing touches cost nothing."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def deal(items: Sequence[Any]) -> Any:
    """One pytree for each local device, as the last argument of a `per_device` function."""
    return items[0] if len(items) == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *items)


def collect(dealt: Any) -> list[Any]:
    """Each local device's result, on the host."""
    dealt, count = jax.device_get(dealt), len(local_devices())
    return [dealt] if count == 1 else [jax.tree.map(lambda leaf, at=at: leaf[at], dealt) for at in range(count)]


def replicate(tree: Any) -> Any:
    """Copy to every local device, once, what many calls will share."""
    placement = _placement()
    return tree if placement is None and on_cpu() else jax.device_put(tree, placement)


def filling(count: int) -> np.ndarray:
    """The positions in a batch, and its first ones again until every local device has as many."""
    return np.arange(count + -count % len(local_devices())) % count


def shard(tree: Any) -> Any:
    """Split the leading axis of a filled batch over the local devices, for `jit(vmap(...))` to work on."""
    return jax.device_put(tree, _placement("device"))


def per_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*shared, own)` on every local device, each with its part of a dealt `own`. Use it under `jit`."""

    def one(*arguments: Any) -> Any:
        own = jax.tree.map(lambda leaf: leaf[0], arguments[-1])
        return jax.tree.map(lambda leaf: leaf[None], function(*arguments[:-1], own))

    @functools.wraps(function)
    def on_all(*arguments: Any) -> Any:
        specs = (*[PartitionSpec()] * (len(arguments) - 1), PartitionSpec("device"))
        return jax.shard_map(one, mesh=_mesh(), in_specs=specs, out_specs=specs[-1], check_vma=False)(*arguments)

    return function if len(local_devices()) == 1 else on_all


def shares(count: int) -> Iterator[range]:
    """This process's items in each turn, one for each of its devices. The last turn may run past `count`."""
    before = jax.process_index()
    if jax.default_device.value is None:
        before = sum(device.process_index < before for device in jax.devices())
    for first in range(before, before + count, device_count()):
        yield range(first, first + len(local_devices()))


def spread_batch(call: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`call(dealt)` on all items, over every device of every process. Each process gets all the results, in order."""

    def turn(share: range) -> list[Any]:
        return collect(call(deal([items[min(at, len(items) - 1)] for at in share])))

    results = [item for mine in spread(turn, shares(len(items))) for theirs in gather(mine) for item in theirs]
    return results[: len(items)]


def _mesh() -> Mesh:
    return Mesh(np.array(local_devices()), ("device",))


def _placement(*axes: str) -> Any:
    if len(local_devices()) > 1:
        return NamedSharding(_mesh(), PartitionSpec(*axes))
    return home_device()
