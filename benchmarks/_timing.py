"""What the benchmarks share."""

import contextlib
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

# Other people's data, which is not part of the project.
SHARED = Path(os.environ.get("JAXRESP_SHARED", Path(__file__).parents[2] / "shared"))


def machine():
    import jax

    processor = platform.processor()
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.split(": ")[1] for line in lines if line.startswith("model name"))
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    return f"{processor}, {os.cpu_count()} cores; {devices}; Python {platform.python_version()}, jax {jax.__version__}"


def seconds(function, repeats=3, warm=True):
    """The shortest of several calls, after one that compiles."""
    times = []
    for _ in range(repeats + warm):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times[warm:])


def cpu_seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def compare(label, ours, **peers):
    """Print one line of seconds, with each peer's ratio to ours."""
    ratios = "".join(f"; {name} {theirs:.3g} s, {theirs / ours:.1f}x" for name, theirs in peers.items())
    print(f"{label}: {ours:.3g} s{ratios}", flush=True)


@contextlib.contextmanager
def one_core():
    """Pin every thread of this process to one core, for comparisons core for core on a CPU."""
    import jax

    cores = os.sched_getaffinity(0)

    def pin(allowed):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), allowed)

    pin({max(cores)} if jax.default_backend() == "cpu" else cores)
    try:
        yield
    finally:
        pin(cores)


def whole_process(program):
    """The seconds and the peak gigabytes of a fresh process that runs this Python source."""
    report = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", program + report], stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * 1024e-9
