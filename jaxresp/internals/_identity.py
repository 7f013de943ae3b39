"""What a traced function computes, as a digest that no part of it can escape.

A jaxpr is read directly where it is plain data, which takes a millisecond. Wherever it holds anything else, such as a
`custom_jvp` rule, the function and its derivative are lowered, and the digest covers that program too.
"""

import enum
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ._jaxprs import equations

# Parameters of `jit` that do not change what it computes.
PLACEMENT = frozenset({"name", "ctx_mesh", "in_shardings", "out_shardings"})
PLAIN = (type(None), bool, int, float, complex, str, bytes, np.dtype, enum.Enum, jax.sharding.NamedSharding)


class Identity(NamedTuple):
    """Two functions with equal identities can share a compiled program."""

    digest: bytes = b""
    callbacks: tuple[Callable[..., Any], ...] = ()  # Python functions that the program calls as it runs
    opaque: bool = False  # whether a callback's result enters the answer, so that the digest cannot vouch for it


def identify(closed: Any) -> Identity:
    """The identity of a traced function `(*parameters, vector)` that has captured no tracer."""
    reader = _Reader()
    digest = hashlib.blake2b(repr(reader.describe(closed)).encode())
    if reader.complete:
        return Identity(digest.digest())
    run = lambda constants, *inputs: jax.core.eval_jaxpr(closed.jaxpr, constants, *inputs)
    constants, inputs = (
        [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype, weak_type=var.aval.weak_type) for var in variables]  # type: ignore
        for variables in (closed.jaxpr.constvars, closed.jaxpr.invars)
    )

    def program(constants: list[jax.Array], parameters: list[jax.Array], vectors: jax.Array) -> Any:
        return jax.vmap(with_derivative(lambda vector: run(constants, *parameters, vector)))(vectors)

    traced = jax.jit(program).trace(constants, inputs[:-1], inputs[-1].update(shape=(2, *inputs[-1].shape)))
    digest.update(traced.lower().as_text().encode())
    calls = [call for call in equations(traced.jaxpr.jaxpr) if "callback" in call.params and not _only_raises(call)]
    return Identity(
        digest.digest(), tuple(call.params["callback"] for call in calls), any(call.outvars for call in calls)
    )


def outline(closed: Any) -> bytes:
    """A digest of the operations and the known constants alone. It may leave out rules for derivatives."""
    return hashlib.blake2b(repr(_Reader().describe(closed)).encode()).digest()


def with_derivative(function: Callable[[jax.Array], Any]) -> Callable[[jax.Array], Any]:
    """`function` of one vector, with its derivative if it has one: custom rules show only there."""

    def both(vector: jax.Array) -> Any:
        names = {step.primitive.name for step in equations(jax.make_jaxpr(function)(vector).jaxpr)}
        try:
            if "custom_vjp_call" not in names:
                return jax.jvp(function, (vector,), (jnp.cos(vector),))
            values, pull = jax.vjp(function, vector)
            return values, pull(values)
        except (TypeError, ValueError, NotImplementedError):  # as for a callback, or a loop of unknown length
            return function(vector)

    return both


def array_bytes(array: Any) -> bytes:
    if isinstance(array, jax.core.Tracer):
        return b"traced"
    if isinstance(array, jax.Ref):
        array = array[...]
    if isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    array = np.asarray(array)
    return hashlib.blake2b(f"{array.dtype}{array.shape}".encode() + array.tobytes(), digest_size=16).digest()


class _Reader:
    """Turns a jaxpr into nested lists of plain values, and notes whether it met anything that is not plain."""

    def __init__(self) -> None:
        self.complete = True

    def describe(self, value: Any) -> Any:
        if isinstance(value, PLAIN):
            return repr(value)
        if isinstance(value, tuple | list):
            return [self.describe(item) for item in value]
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return array_bytes(value)
        if hasattr(value, "consts"):  # a closed jaxpr, which was a class of its own before jax 0.12
            return self._program(value.jaxpr), [array_bytes(constant) for constant in value.consts]
        if isinstance(value, core.Jaxpr):
            return self._program(value)
        self.complete = False
        return None

    def _program(self, jaxpr: core.Jaxpr) -> Any:
        numbers: dict[core.Var, int] = {}

        def name(atom: Any) -> Any:
            if isinstance(atom, core.Literal):
                return atom.aval.dtype.num, np.asarray(atom.val).tobytes()  # type: ignore
            return numbers.setdefault(atom, len(numbers))

        inputs = [(name(var), str(var.aval)) for var in (*jaxpr.constvars, *jaxpr.invars)]
        steps = [
            (
                step.primitive.name,
                [*map(name, step.invars), *map(name, step.outvars)],
                [
                    self.describe(value)
                    for key, value in step.params.items()
                    if step.primitive.name != "jit" or key not in PLACEMENT
                ],
            )
            for step in jaxpr.eqns
        ]
        return inputs, steps, [*map(name, jaxpr.outvars)]


def _only_raises(call: core.JaxprEqn) -> bool:
    """Whether it is one of `equinox.error_if`'s callbacks, which are new objects in each trace."""
    function = getattr(call.params["callback"], "callback_func", None)
    return getattr(function, "__module__", "") == "equinox._errors"
