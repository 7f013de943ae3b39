"""The one switch that turns every rewrite and hint off."""

import os


def is_plain() -> bool:
    return os.environ.get("JAXRESP_PLAIN", "0") not in ("", "0")


def compiler_options(backend: str, *, unoptimised: bool = False) -> dict[str, int] | None:
    """For `jax.jit`. XLA keeps a CPU to 256-bit vectors unless asked, and AVX-512 nearly doubles a loop's speed.

    A program that does little work is done sooner `unoptimised`.
    """
    if backend != "cpu" or is_plain():
        return None
    return {"xla_backend_optimization_level": 0} if unoptimised else {"xla_cpu_prefer_vector_width": 512}
