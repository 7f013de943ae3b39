"""Random numbers as a pure function of key, path and step.

A draw depends on nothing else, so an answer does not depend on how paths are grouped into chunks or devices.
The generator is Threefry-2x32, as in JAX. It is written out here because JAX's own is a loop on a CPU, which
cannot be fused into a step and takes longer to compile than most systems.
"""

import numbers
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..errors import InputError

ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
# The fewest rounds that pass BigCrush (Salmon et al. 2011). Keys are derived with the standard twenty.
DRAW_ROUNDS = 13
# +-LARGE with probability 1/8 each and +-SMALL with 3/8 each share their first five moments with a normal.
LARGE, SMALL = (1 + 6**0.5) ** 0.5, (1 - 6**0.5 / 3) ** 0.5
INCREMENTS_PER_WORD = 10


def threefry(key: Any, first: Any, second: Any, rounds: int = 20) -> tuple[Any, Any]:
    """Two random words for each pair of counters. All are arrays of uint32."""
    keys = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    first, second = first + keys[0], second + keys[1]
    for index in range(rounds):
        turn = ROTATIONS[index % 8]
        first = first + second
        second = ((second << np.uint32(turn)) | (second >> np.uint32(32 - turn))) ^ first
        if index % 4 == 3:
            done = index // 4 + 1
            first, second = first + keys[done % 3], second + (keys[(done + 1) % 3] + np.uint32(done))
    return first, second


def key_words(key: Any, *purposes: int) -> Any:
    """The two words of a JAX key, an integer seed or None (seed 0), made independent for each purpose."""
    if key is None or (isinstance(key, numbers.Integral) and not isinstance(key, bool)):
        words: Any = np.array(divmod(int(key or 0) % 2**64, 2**32), np.uint32)
    elif isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
        words = jax.random.key_data(key)[-2:]
    elif isinstance(key, jax.Array | np.ndarray) and key.dtype == np.uint32 and key.shape == (2,):
        words = key
    else:
        raise InputError(f"key must be one JAX key, an integer seed or None, not {key!r}.")
    xp: Any = jnp if isinstance(words, jax.core.Tracer) else np
    words = xp.asarray(words)
    for purpose in purposes:
        counters = np.array([[purpose], [0xFFFFFFFF]], np.uint32)
        words = xp.concatenate(threefry(words[:, None], *counters))
    return words


def numpy_generator(key: Any, *purposes: int) -> np.random.Generator:
    """A generator for draws that are made on the host."""
    return np.random.default_rng(key_words(key, *purposes).tolist())


class Stream(NamedTuple):
    """Independent sequences of draws, `[source, path]` at each position."""

    keys: tuple[jax.Array, jax.Array]
    paths: jax.Array

    @classmethod
    def open(cls, words: jax.Array, purpose: Any, sources: int, paths: jax.Array) -> "Stream":
        """`words` are hashed ones, from `key_words` with a purpose. `purpose` may differ from path to path."""
        source = jnp.arange(sources, dtype=jnp.uint32)[:, None]
        return cls((words[0] ^ source, words[1] ^ jnp.asarray(purpose, jnp.uint32)), paths[None])

    def following(self) -> "Stream":
        """As many further sources."""
        source = jnp.arange(len(self.keys[0]), dtype=jnp.uint32)[:, None]
        return self._replace(keys=(self.keys[0] ^ source ^ (source + len(source)), self.keys[1]))

    def bits(self, position: Any) -> jax.Array:
        return threefry(self.keys, self.paths, jnp.asarray(position, jnp.uint32), DRAW_ROUNDS)[1]

    def uniform(self, position: Any) -> jax.Array:
        """Strictly between 0 and 1, and the same numbers in float32 and float64."""
        return ((self.bits(position) >> 9).astype(jnp.int32).astype(float) + 0.5) * 2.0**-23

    def normal(self, position: Any) -> jax.Array:
        return 2**0.5 * lax.erf_inv(2 * self.uniform(position) - 1)


def increment(word: jax.Array, index: jax.Array) -> jax.Array:
    """Draw `index` of the ten in a word. A mean over paths of an SDE cannot tell these from normal draws."""
    shift = (3 * index).astype(jnp.uint32)
    size = jnp.where(word & (np.uint32(6) << shift) == 0, LARGE, SMALL)
    return jnp.where(word & (np.uint32(1) << shift) == 0, size, -size).astype(float)
