"""Devices, processes, checkpoints and the accelerator's path. Every process here listens on loopback alone."""

import ipaddress
import os
import random
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp import internals
from jaxresp.cli import main
from jaxresp.ensemble import Model, Moments, Sampling, _engine
from jaxresp.interventions._estimators import Central
from jaxresp.interventions._measures import Kicks
from jaxresp.systems import LinearTriplet, QuarticChain

PROGRAM = """
import signal, sys, time, jax, jax.numpy as jnp
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for a job in the background
out, devices, samples, checkpoint, port, rank = sys.argv[1:]
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", int(devices))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
if port:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, int(rank), coordinator_bind_address=address, cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=10, shutdown_timeout_seconds=20,
    )
import jaxresp as jxr
from jaxresp.ensemble import Checkpoint
if checkpoint.endswith("slow.jaxresp"):  # written after every chunk, and slowly enough to be caught in the middle
    write = Checkpoint.write
    Checkpoint.write = lambda self, now: (write(self, now=True), time.sleep(0.01))
system = jxr.Map(lambda x: 0.9 * jnp.tanh(x), [0.0], noise=0.5)
result = jxr.response(system, 4, samples=float(samples), kick=0.1, checkpoint=checkpoint or None)
others = None
if not checkpoint:
    import numpy as np
    from jaxresp.fitting._training import train
    rows = np.linspace(0, 1, 64)
    loss = lambda at, rows, _: jnp.mean((rows - at) ** 2)
    trained = train(loss, np.arange(3.0), rows, np.arange(64) % 4 == 0, steps=50)
    model = jxr.surrogates.VAR.fit(np.random.default_rng(0).standard_normal((200, 1)), lags=1, draws=5)
    drawn = jxr.response(model, 1, samples=512, kick=0.1, estimator="central").draws
    others = np.concatenate([jxr.lyapunov(system, duration=64).exponents, trained.parameters, drawn.ravel()])
jxr.save(out, [result, others])
"""


def launch(out, devices=1, samples=100_000, checkpoint="", port="", rank=0):
    arguments = map(str, (out, devices, samples, checkpoint, port, rank))
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *arguments], stderr=subprocess.PIPE, text=True)


def finish(process, out):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    return jxr.load(out)


def assert_same(first, second):
    np.testing.assert_allclose(first.value, second.value, rtol=1e-6)
    np.testing.assert_allclose(first.se, second.se, rtol=1e-4, atol=1e-10)
    assert first.samples == second.samples


def paths_done(checkpoint):
    return sum(run["done"] for run in jxr.load(checkpoint)["runs"].values()) if checkpoint.exists() else 0


def wait_for_progress(process, checkpoint):
    before, deadline = paths_done(checkpoint), time.monotonic() + 300
    while paths_done(checkpoint) == before and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert process.poll() is None, process.communicate()[1]


@pytest.fixture
def port():
    # The processes also talk at the address of the host's name, and no option changes that.
    try:
        addresses = {found[4][0] for found in socket.getaddrinfo(socket.gethostname(), None)}
    except OSError:
        pytest.skip("the host's name has no address")
    if not all(ipaddress.ip_address(address).is_loopback for address in addresses):
        pytest.skip("the host's name is not a loopback address")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    out = tmp_path_factory.mktemp("one") / "out.jaxresp"
    return finish(launch(out), out)


@pytest.mark.parametrize("devices", [2, 8])
def test_the_answer_does_not_depend_on_the_devices(tmp_path, on_one_device, devices):
    result, others = finish(launch(tmp_path / "out.jaxresp", devices), tmp_path / "out.jaxresp")
    assert_same(result, on_one_device[0])
    np.testing.assert_allclose(others, on_one_device[1], rtol=1e-5, atol=1e-6)


def test_two_processes_give_the_answer_of_one(tmp_path, on_one_device, port):
    processes = [launch(tmp_path / f"{rank}.jaxresp", port=port, rank=rank) for rank in (0, 1)]
    for rank, process in enumerate(processes):
        result, others = finish(process, tmp_path / f"{rank}.jaxresp")
        assert_same(result, on_one_device[0])
        np.testing.assert_allclose(others, on_one_device[1], rtol=1e-5, atol=1e-6)


def test_when_one_process_dies_the_other_stops(tmp_path, port):
    checkpoint = tmp_path / "run.jaxresp"
    survivor, victim = (launch(tmp_path / "out.jaxresp", 1, 1e10, checkpoint, port, rank) for rank in (0, 1))
    try:
        wait_for_progress(survivor, checkpoint)
        victim.kill()
        assert "Another process of this run has stopped" in survivor.communicate(timeout=120)[1]
        assert survivor.returncode != 0
    finally:
        for process in (survivor, victim):
            process.kill()
            process.communicate()


def test_a_killed_run_resumes_to_the_same_result(tmp_path):
    out, checkpoint, moments = tmp_path / "out.jaxresp", tmp_path / "slow.jaxresp", random.Random(0)
    whole = jxr.response(jxr.Map(lambda x: 0.9 * jax.numpy.tanh(x), [0.0], noise=0.5), 4, samples=3e6, kick=0.1)
    for ending in (signal.SIGKILL, signal.SIGKILL, signal.SIGINT):
        process = launch(out, 1, 3e6, checkpoint)
        wait_for_progress(process, checkpoint)
        time.sleep(moments.uniform(0, 0.03))
        process.send_signal(ending)
        process.communicate(timeout=60)
    assert 0 < paths_done(checkpoint) < Sampling(3_000_000).paths
    assert_same(finish(launch(out, 2, 3e6, checkpoint), out)[0], whole)


def test_a_checkpoint_survives_a_full_disk_and_refuses_other_runs(tmp_path, monkeypatch):
    checkpoint, synced = tmp_path / "run.jaxresp", []
    run = lambda system=QuarticChain(dt=0.02), horizon=1, **how: jxr.response(  # noqa: B008
        system, horizon, every=0.5, samples=50_000, **{"checkpoint": checkpoint} | how
    )

    def fill_up(_):
        synced.append(True)
        if len(synced) > 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left"):
        patch.setattr("os.fsync", fill_up)
        patch.setattr("jaxresp.ensemble._checkpoint.SECONDS_APART", 0)
        patch.setattr("jaxresp.ensemble._checkpoint.OVERHEAD", np.inf)
        first = run()
    assert paths_done(checkpoint) == 512 and [path.name for path in tmp_path.iterdir()] == ["run.jaxresp"]
    assert_same(run(), first)
    assert_same(run(checkpoint=None), first)
    for change, name in [
        ({"system": QuarticChain(2.4, dt=0.02)}, "system"),
        ({"horizon": 2}, "horizon"),
        ({"key": 1}, "key"),
    ]:
        with pytest.raises(jxr.InputError, match=f"another {name}"):
            run(**change)
    first.save(checkpoint)
    with pytest.raises(jxr.InputError, match="not a checkpoint"):
        run()


def test_sums_keep_their_accuracy_and_every_sample_has_its_own_slot():
    total = part = Moments({"one": np.full(2, 0.1), "count": np.ones(2)}, np.ones(2, int))
    for _ in range(30):
        total = total.merge(total)
    assert total.merge(part).samples == 2**31 + 2 and total.merge(part).mean("one") == pytest.approx(0.1, rel=1e-14)
    for sampling in (Sampling(1), Sampling(70_001), Sampling(1000, pool=7), Sampling(50_000, pool=333)):
        picks, used = sampling.window(0, width := 64 * (sampling.paths // 64 + 2)).picks(width)
        uses = np.bincount(picks[used])
        assert (sampling.counts(0, 128) + sampling.counts(128, width) == used.reshape(-1, 64).sum(axis=0)).all()
        assert uses.sum() == sampling.samples and np.ptp(uses) <= 1


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    jax.clear_caches()
    monkeypatch.setattr("jaxresp.parallel.on_cpu", lambda: False)
    yield
    jax.clear_caches()


def test_the_accelerators_path_gives_the_same_answer_and_lowers(request):
    run = lambda r: jxr.response(
        QuarticChain(r, dt=0.02), 0.6, every=0.3, causes=["x"], samples=3000, kick=0.1, burn_in=2
    )
    on_a_cpu = run(2.5)
    request.getfixturevalue("as_on_an_accelerator")
    np.testing.assert_allclose(run(2.5).value, on_a_cpu.value, atol=1e-5)
    both = jax.jit(lambda r: (run(r).value, jxr.lyapunov(LinearTriplet(r / 5), burn_in=10).exponents))
    exported = jax.export.export(both, platforms=["cuda", "tpu"])(2.5)
    assert exported.platforms == ("cuda", "tpu") and "xla_cpu" not in exported.mlir_module()


def test_the_accelerators_path_turns_a_ring_buffer_and_makes_keys(request):
    delayed = jxr.DDE(lambda x, past: -jax.numpy.sin(past[0]), [1.0], delays=[0.25], dt=0.1)
    keyed = jxr.Map(lambda x, key: x / 2 + jax.random.exponential(key), [0.0], keyed=True, dt=0.1)
    run = lambda: [jxr.simulate(system, 3, every=0.3).values for system in (delayed, keyed)]
    on_a_cpu = run()
    request.getfixturevalue("as_on_an_accelerator")
    np.testing.assert_allclose(run(), on_a_cpu, atol=1e-5)


def test_an_accelerator_takes_no_step_that_is_not_wanted(as_on_an_accelerator):
    taken = []

    def step(x):
        jax.debug.callback(lambda: taken.append(1))
        return x + 1

    jxr.simulate(jxr.Map(step, [1.0]), 3 * 173, every=3)
    assert len(taken) == 3 * 173
    count = lambda count: internals.in_blocks(lambda _: lambda total, time: total + time, 0, 7, count, 10, 1000)
    assert [jax.jit(count)(steps) for steps in (0, 9, 173)] + [count(23)] == [
        sum(range(7, 7 + n)) for n in (0, 9, 173, 23)
    ]


def test_an_accelerators_chunk_is_sized_by_the_compiled_program(as_on_an_accelerator, monkeypatch):
    inner, outer = np.random.default_rng(0).standard_normal((2, 2000, 1)) / 100
    system = jxr.Map(lambda x: x / 2 + outer.T @ jax.numpy.tanh(inner @ x), [0.0], noise=1.0)
    monkeypatch.setattr("jaxresp.parallel.device_memory", lambda: 8 * 2**24)
    kicks = Kicks(Central(), np.ones((1, 1), "f"), np.ones(1, "f"), np.zeros(1, "f"), 2, 2, 1)
    width, layout = _engine._chunking(Model.of(system), [kicks], Sampling(10**6))
    assert 2**22 < 2 * 2000 * 4 * width * layout.fold <= 2**24  # the hidden layer, for both kicks


def test_an_accelerator_runs_a_fits_draws_side_by_side_and_more_lyapunov_paths(request, monkeypatch):
    model = jxr.surrogates.VAR.fit(np.random.default_rng(0).standard_normal((200, 1)), lags=1, draws=5)
    run = lambda: jxr.response(model, 1, samples=512, kick=0.1, estimator="central").draws
    on_a_cpu = run()
    request.getfixturevalue("as_on_an_accelerator")
    np.testing.assert_allclose(run(), on_a_cpu, atol=1e-5)
    monkeypatch.setattr("jaxresp.ensemble._lanes.OPERATIONS_PER_KERNEL", 1)  # a CPU is slow to compile blocks
    cubic = jxr.Map(lambda x: x / 2 - x**3 / 100, [0.3], noise=0.5)
    assert len(np.unique(jxr.lyapunov(cubic, duration=8, burn_in=4).finite_time)) > 8000
    assert jxr.response(cubic, 1).estimator[1] == "tangent"


def test_a_run_that_turns_to_float64_resumes(tmp_path):
    system = jxr.Map(lambda x: 1e6 + jax.numpy.tanh(x - 1e6) / 2, [1e6], noise=1.0)
    run = lambda: jxr.response(system, 1, samples=1024, kick=0.1, burn_in=8, checkpoint=tmp_path / "run")
    assert_same(run(), run())
    assert all(name.endswith("float64") for name in jxr.load(tmp_path / "run")["runs"])


def test_the_default_device_is_kept_and_committed_parameters_are_moved():
    program = """
import jax, jax.numpy as jnp
jax.config.update("jax_num_cpu_devices", 2)
import jaxresp as jxr, jaxresp.parallel as parallel
second, seen, collect = jax.devices()[1], set(), parallel.collect
system = jxr.Map(jax.tree_util.Partial(jnp.multiply, jax.device_put(0.5, second)), [0.0], noise=1.0)
assert abs(jxr.lyapunov(system, burn_in=8).exponents[0] + 0.693) < 1e-3
parallel.collect = lambda dealt: (seen.update(*(leaf.devices() for leaf in jax.tree.leaves(dealt))), collect(dealt))[1]
with jax.default_device(second):
    jxr.response(system, 1, samples=512, kick=0.1, burn_in=8)
assert seen == {second}, seen
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_respond_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "my_model.py").write_text("import jaxresp\ndef make(a=0.5): return jaxresp.systems.LinearTriplet(a)\n")
    for system in ("LinearTriplet", "my_model:make"):
        main(["respond", system, "--set", "a=0.25", "--cause", "x", "--out", "out"])
        assert jxr.load("out/response.jaxresp").value[1, :, 0].tolist() == [0.25] * 3
    capsys.readouterr()
    for arguments, message in [
        (["Lorenz64"], "Lorenz63"),
        (["Lorenz63", "--set", "q=1"], "sigma"),
        (["nowhere:model"], "nowhere"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            main(["respond", *arguments])
        assert message in (error := capsys.readouterr().err) and error.count("\n") == 1


def test_the_command_leaves_sigterm_and_the_users_cache_alone(monkeypatch):
    caught, option = [], "jax_enable_preemption_service"
    monkeypatch.setattr("jax.distributed.initialize", lambda: caught.append(jax.config.values[option]))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_MAX_SIZE", raising=False)
    try:
        main(["respond", "LinearTriplet", "--horizon", "1", "--distributed"])
    finally:
        jax.config.update(option, True)
    assert caught == [False] and "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ
