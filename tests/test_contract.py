"""What every system must do, so that every verb works on it."""

import importlib
import pkgutil

import cases
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp.ensemble import Lanes, Model

CASES = {
    name: make
    for module in pkgutil.iter_modules(cases.__path__)
    for name, make in importlib.import_module(f"cases.{module.name}").CASES.items()
}


def test_every_public_system_has_a_case():
    public = {name for package in (jxr.systems, jxr.surrogates) for name in dir(package) if name[0].isupper()}
    assert {name for name in public if not name.startswith("Abstract")} <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_contract(name):
    system = CASES[name]()
    size, generator = len(system.names), np.random.default_rng(0)
    states = np.asarray(system.origins, np.float32)[np.arange(4) % len(system.origins)]
    noise = generator.standard_normal((4, system.noise_size)).astype(np.float32)
    push = np.arange(1, size + 1, dtype=np.float32)

    @eqx.filter_jit
    def by_hand(system):
        step = lambda system: jax.vmap(system.step)(jnp.asarray(states), jnp.asarray(noise))
        moved = system.observe(system.kick(jnp.asarray(states[0]), push)) - system.observe(jnp.asarray(states[0]))
        slopes = jax.jacfwd(lambda push: system.observe(system.step(system.kick(states[0], push), noise[0])))(0 * push)
        return step(system), step(system.drawn(jnp.array(0))), step(system.drawn(jnp.array(1))), moved, slopes

    @jax.jit
    def on_the_engine(model):
        lanes = Lanes(model)
        return lanes.unpack(lanes.step(lanes.pack(jnp.asarray(states.T)), lanes.pack_noise(jnp.asarray(noise.T)))).T

    after, own, drawn, moved, slopes = map(np.asarray, by_hand(system))
    assert after.shape == states.shape and after.dtype == states.dtype
    assert np.isfinite(after).all() and np.isfinite(slopes).all()
    np.testing.assert_allclose(own, after, rtol=1e-5, atol=1e-6)
    assert np.array_equal(drawn, own) == (system.draw_count == 0)
    np.testing.assert_allclose(moved, push, rtol=1e-4)
    np.testing.assert_allclose(on_the_engine(Model.of(system)), after, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_response_and_record(name):
    system = CASES[name]()
    size = len(system.names)
    kick = 1e-6 if name == "Robertson" else 0.01  # one of its concentrations is 2.5e-5
    result = jxr.response(system, 3 * system.dt, samples=256, kick=kick, burn_in=None if system.draw_count else 0)
    assert result.value.shape == (4, size, size) and result.effects == result.causes == system.names
    # Where a kick spreads within its row, lag 0 is a difference of float32 states, over the kick.
    np.testing.assert_allclose(result.value[0], np.eye(size), atol=1e-6 / (kick if system.kick_spreads else 1))
    assert np.isfinite(result.se).all() and (result.draws is not None) == (system.draw_count > 0)
