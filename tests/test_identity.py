"""A model is known by all that it computes: in kernels, checkpoints and merges."""

import contextlib
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.ensemble import Model


def under_jit(rate):
    matrix = np.array([[rate]])
    return jax.jit(lambda x: matrix @ x)


def in_a_scan(rate):
    inner = under_jit(rate)
    return lambda x: jax.lax.scan(lambda x, _: (inner(x), None), x, length=1)[0]


def deep_in_a_table(rate):
    table = np.zeros(5000, np.float32)
    table[2500] = rate
    return jax.jit(lambda x: jnp.sum(jnp.asarray(table) * x, keepdims=True))


def custom_rule(rate):
    half = jax.custom_jvp(lambda x: x / 2)
    half.defjvp(lambda primals, tangents: (primals[0] / 2, rate * tangents[0]))
    return half


def custom_reverse_rule(rate):
    half = jax.custom_vjp(lambda x: x / 2)
    half.defvjp(lambda x: (x / 2, None), lambda _, cotangent: (rate * cotangent,))
    return half


def callback(rate):
    return lambda x: jax.pure_callback(lambda x: np.float32(rate) * np.asarray(x), x, x, vmap_method="expand_dims")


def callback_in_a_rule(rate):
    half = jax.custom_jvp(lambda x: x / 2)
    half.defjvp(lambda primals, tangents: (primals[0] / 2, callback(rate)(1 + 0 * primals[0]) * tangents[0]))
    return half


HIDING_PLACES = [under_jit, in_a_scan, deep_in_a_table, custom_rule, callback, callback_in_a_rule]


@contextlib.contextmanager
def counted_compilations():
    compiles = []
    listener = lambda event, *_, **__: compiles.append(event) if "backend_compile" in event else None
    jax.monitoring.register_event_duration_secs_listener(listener)
    yield compiles
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize("make", [*HIDING_PLACES, custom_reverse_rule])
def test_the_fingerprint_misses_no_part(make):
    of_step = lambda rate: Model.of(jxr.Map(make(rate), [1.0], noise=1.0)).fingerprint
    assert of_step(0.25) == of_step(0.25) != of_step(0.75)
    system = jxr.Map(jnp.tanh, [1.0], noise=1.0)
    observed = lambda function: Model.of(system, lambda x: {"y": function(x)[0]}).fingerprint
    assert observed(make(0.25)) != observed(make(0.75))


def test_the_fingerprint_covers_the_whole_contract():
    def fingerprint(gain=1.0, origin=0.0):
        class Own(jxr.AbstractSystem):
            names, dt, origins = ("x",), 1.0, np.full((1, 2), origin)
            step = lambda self, state, noise: state / 2
            kick = lambda self, state, push: state + jnp.array([1, gain]) * push

        return Model.of(Own()).fingerprint

    assert len({fingerprint(), fingerprint(), fingerprint(gain=2.0), fingerprint(origin=1.0)}) == 3


@pytest.mark.parametrize("make", [under_jit, custom_rule, callback])
def test_a_sweep_gives_each_model_its_own_answer(make):
    current = {}
    system_step = lambda x: current["step"](x)  # one function throughout, as in a notebook
    for rate in (0.25, 0.75):
        current["step"] = make(rate)
        kick = 0.1 if make is callback else None
        result = jxr.response(jxr.Map(system_step, [1.0]), 1, start=[[1.0]], kick=kick)
        assert result.value[1, 0, 0] == pytest.approx(rate, rel=1e-5)


def test_checkpoints_and_merges_refuse_another_model(tmp_path):
    run = lambda rate, **how: jxr.response(
        jxr.Map(under_jit(rate), [0.0], noise=1.0), 1, samples=256, kick=0.1, start=[[0.0]], **how
    )
    first = run(0.25, checkpoint=tmp_path / "run")
    assert run(0.25, checkpoint=tmp_path / "run").value.tolist() == first.value.tolist()
    assert first.merge(run(0.25, key=1)).samples == 512
    with pytest.raises(jxr.InputError, match="another system"):
        run(0.75, checkpoint=tmp_path / "run")
    with pytest.raises(jxr.InputError, match="different systems"):
        first.merge(run(0.75, key=1))


def test_a_checkpoint_of_version_1_opens_and_is_left_alone(tmp_path):
    path = tmp_path / "run.jaxresp"
    path.write_bytes(before := (Path(__file__).parent / "data/checkpoint1.jaxresp").read_bytes())
    assert jxr.load(path)["checkpoint"] == 1 and jxr.load(path)["runs"]
    with pytest.raises(jxr.InputError, match="left as it is"):
        jxr.response(jxr.systems.QuarticChain(dt=0.02), 0.1, samples=256, causes=["x"], kick=0.1, checkpoint=path)
    assert path.read_bytes() == before


def test_the_same_code_in_a_new_function_compiles_nothing_and_old_objects_are_not_reused():
    rate = [0.5]
    run = lambda step, horizon=1: jxr.response(jxr.Map(step, [1.0]), horizon, start=[[1.0]]).value[-1, 0, 0]
    checked = lambda rate: lambda x: jax.nn.relu(eqx.error_if(rate[0] * x, x[0] > 9, "too large"))
    run(checked(rate))
    rate[0] = 0.25
    with counted_compilations() as compiles:
        assert run(checked([0.5])) == 0.5
    assert compiles == []
    assert run(checked([0.5]), 2) == 0.25
