"""What XLA's GPU compiler makes of the engine for an H100. It needs no card, only the `cuda-compiler` group.

Run it alone, as `python -m benchmarks.study_gpu`: it must set JAX's platforms before they start.
"""

import collections
import contextlib
import functools
import importlib.util
import mmap
import os
import re
import warnings
from pathlib import Path
from unittest import mock

MEMORY = 64 * 10**9  # JAX's pool on an 80 GB card
# Instructions that launch nothing.
FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "while", "call"}
FREE |= {"copy-done", "async-done", "fusion-done"}


class Reached(Exception):
    pass


def folder(package):
    return Path(importlib.util.find_spec(package).submodule_search_locations[0])


@functools.cache
def card():
    """A device that only compiles. The plugin holds XLA's own description of the H100, as text."""
    from jax.experimental import topologies

    with open(folder("jax_plugins.xla_cuda12") / "xla_cuda_plugin.so", "rb") as file:
        binary = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    name = binary.find(b'device_description_str: "NVIDIA H100 80GB HBM3"')
    text = binary[binary.rfind(b"gpu_device_info {", 0, name) : binary.find(b"\0", name)]
    description = text.decode(errors="ignore").partition("# Copyright")[0]
    return topologies.get_topology_desc(platform="cuda", target_config=description, topology="1x1x1").devices[0]


def compiled(function, *inputs):
    import jax

    there = jax.sharding.SingleDeviceSharding(card())
    shape = lambda leaf: jax.ShapeDtypeStruct((aval := jax.typeof(leaf)).shape, aval.dtype, sharding=there)
    traced = jax.jit(lambda *inputs: function(*inputs)).trace(*jax.tree.map(shape, inputs))
    return traced.lower(lowering_platforms=("cuda",)).compile({"xla_gpu_autotune_level": 0})


@contextlib.contextmanager
def as_on_the_card():
    """The engine takes the accelerator's path, and asks the card's compiler about memory."""
    import jax

    jax.clear_caches()
    with (
        mock.patch("jaxresp.parallel.on_cpu", lambda: False),
        mock.patch("jaxresp.parallel.device_memory", lambda: MEMORY),
        mock.patch("jaxresp.internals._jaxprs._compiled", compiled),
    ):
        yield


def kernel_of(call, name, is_wanted=lambda *inputs: True):
    """Run `call` on the CPU up to that kernel, and compile it for the card."""
    from jaxresp.ensemble import kernel

    real = kernel._compiled

    def watched(self, *options):
        def run(*inputs):
            if self.function.__name__ == name and is_wanted(*inputs):
                raise Reached(self.function, inputs)
            return real(self, *options)(*inputs)

        return run

    with as_on_the_card(), mock.patch.object(kernel, "_compiled", watched):
        try:
            call()
        except Reached as reached:
            return compiled(reached.args[0], *reached.args[1]), reached.args[1]


def innermost_loops(program):
    """For each: its turns, or None where the host is asked after every one, and the device operations in a turn."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text := program.as_text(), re.M | re.S))
    for line in re.findall(r" while\(.*", text):
        kinds = re.findall(
            r"^\s*(?:ROOT )?%\S+ = .*? ([a-z][\w-]*)\(", bodies[re.search(r"body=%([\w.-]+)", line)[1]], re.M
        )
        if "while" not in kinds:
            turns = re.search(r'known_trip_count":\{"n":"(\d+)', line)
            yield turns and int(turns[1]), sum(kind not in FREE for kind in kinds)


def loops():
    import jaxresp as jxr

    chain = jxr.systems.QuarticChain(dt=0.01)
    run = lambda: jxr.response(chain, 3, every=0.1, causes=["x"], kick=0.1, samples=10**6, start=[[0.5] * 3])
    program, _ = kernel_of(run, "measure_rounds")
    print("response, quartic chain: innermost loops (turns, device operations)", list(innermost_loops(program)))
    program, _ = kernel_of(lambda: jxr.simulate(jxr.systems.Lorenz63(), 50, start=[1, 1, 20]), "_rows")
    print("simulate, Lorenz-63, 10,000 rows: the same", list(innermost_loops(program)))


def memory():
    import jax
    import jax.numpy as jnp
    import numpy as np

    import jaxresp as jxr

    from ._models import normal

    first, middle, last = (normal(*shape) / shape[1] ** 0.5 for shape in [(1024, 3), (1024, 1024), (3, 1024)])
    network = jxr.Map(lambda x: x / 2 + last @ jnp.tanh(middle @ jnp.tanh(first @ x)) / 10, np.zeros(3), noise=1.0)
    run = lambda: jxr.response(network, 5, kick=0.1, samples=10**6, start=normal(256, 3))
    program, (_, _, layout, *_, chunk) = kernel_of(run, "measure_rounds")
    gigabytes = lambda program: f"{program.memory_analysis().temp_size_in_bytes / 1e9:.2f} GB of {MEMORY / 8e9:.0f}"
    print(f"a network of width 1,024: {len(chunk.paths) * layout.fold:,} paths at once, {gigabytes(program)}")

    def total(rates):
        system = jxr.SDE(lambda x: rates.reshape(3, -1).sum(axis=1) * x - x**3, 1.0, np.zeros(3), dt=0.01)
        return jxr.response(system, 10, every=0.01, kick=0.1, samples=10**6, start=np.eye(3)).value.sum()

    for count in (3, 12):
        with as_on_the_card():
            program = compiled(jax.grad(total), np.ones(count, np.float32))
        print(f"gradient of 1,000 lags in {count} parameters: {gigabytes(program)}")


def precision():
    """Float32 products that reach the compiler at its default precision, which on the card is TF32."""
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax._src import compiler

    import jaxresp as jxr

    from ._models import normal

    loose, real = collections.Counter(), compiler.compile_or_get_cached

    def watched(backend, module, *rest, **options):
        for line in re.findall(r"stablehlo\.(?:dot_general|convolution).*", text := str(module)):
            loose[re.search(r"module @(\w+)", text)[1]] += "f32" in line and "HIGHEST" not in line
        return real(backend, module, *rest, **options)

    matrix, record = normal(40, 40) / 14, jxr.simulate(jxr.systems.Lorenz96(5, noise=0.5), 30, every=0.05)
    wide = jxr.Map(lambda x: jnp.tanh(matrix @ x), np.zeros(40), noise=1.0)
    squared = jxr.Map(jax.tree_util.Partial(lambda part, x: part @ part @ x, matrix[:3, :3]), np.zeros(3), noise=1.0)
    briefly = functools.partial(jxr.response, horizon=3, samples=256, causes=["x0"], burn_in=5)
    with mock.patch.object(compiler, "compile_or_get_cached", watched):
        briefly(squared, kick=0.1)
        briefly(wide, estimator="path-kernel", condition=lambda x: (matrix @ x)[0] > 0)
        jax.jit(lambda key: briefly(squared, start=np.eye(3), kick=0.1, key=key).value)(jax.random.key(0))
        jax.jit(lambda M: jxr.rmt.ridge_theory(M, samples=100, penalty=0.1, links=np.eye(40, k=1) > 0).auc)(matrix)
        jxr.neural_granger(record, lags=1)
        jxr.surrogates.TDNN.fit(record, steps=100)
        jxr.surrogates.MLP.fit(record, steps=100, draws=4)
    print("products at the default precision:", dict(+loose) or "none")


def main(parts=(loops, memory, precision)):
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_cuda_data_dir={folder('nvidia.cuda_nvcc')}"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import jax

    jax.devices()  # registers the plugin
    warnings.simplefilter("ignore")
    for part in parts:
        part()


if __name__ == "__main__":
    main()
