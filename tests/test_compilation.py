"""What a notebook's second call compiles, and the derivatives of the engine's loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxresp as jxr
from jaxresp import internals
from jaxresp.ensemble import Model, settle


def compilations(call):
    events = []
    listener = lambda event, *_, **__: events.append(event)
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        call()
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    return sum("backend_compile" in event for event in events)


def test_a_new_lambda_horizon_or_sample_count_compiles_nothing():
    well = lambda: jxr.SDE(lambda x: x - 1.01 * x**3, 0.7, [1.0], dt=0.01)
    triplet = jxr.systems.LinearTriplet()
    cell = lambda horizon, **how: (jxr.response(well(), horizon, **how), jxr.simulate(well(), horizon))
    assert compilations(lambda: (cell(5), jxr.response(triplet, 4, estimator="auto"))) > 0
    assert compilations(lambda: (cell(5), cell(6), cell(0.3, samples=100), cell(2, every=1, samples=70_000))) == 0
    assert compilations(lambda: jxr.response(triplet, 40)) == 0


def test_half_steps_in_the_same_kernel_are_those_of_the_refined_system():
    model = Model.of(jxr.SDE(lambda x: x - 1.01 * x**3, 0.7, [1.0], dt=0.1))
    end = lambda model: settle(model, np.ones(2, np.uint32), np.ones((1, 256), np.float32), 13, stagger=False)
    assert model.in_half_steps().structure == model.structure
    np.testing.assert_allclose(end(model.in_half_steps()), end(model.refined()), atol=1e-5)
    assert np.abs(end(model.in_half_steps()) - end(model)).max() > 1e-3


def test_a_horizon_of_too_many_steps_is_refused():
    with pytest.raises(jxr.InputError, match=r"2\.0e\+10 steps"):
        jxr.response(jxr.systems.Lorenz63(), 1e8)


def test_a_loop_of_unknown_length_has_the_derivatives_of_a_scan():
    noise = lambda stream, time: stream * jnp.cos(1.0 * time)
    loop = lambda step, carry, stream, time, end: jax.lax.fori_loop(
        time, end, lambda time, carry: step(carry, noise(stream, time), time), carry
    )

    def last(run, point, steps):
        step = lambda carry, noise, _: (carry[0] + 0.01 * jnp.sin(point[1] * carry[0] + noise), carry[1] + 1)
        return run(step, (point[0], jnp.int32(0)), jnp.float32(0.5), np.uint32(3), np.uint32(3) + steps)[0]

    ours = lambda point, steps=np.uint32(150): last(internals.differentiable(loop, noise, 5000), point, steps)  # noqa: B008
    scan = lambda point, steps=np.uint32(150): last(loop, point, steps)  # noqa: B008
    forward = lambda point: internals.in_forward_mode(lambda: ours(point), 2)
    point, counts = jnp.array([0.3, 0.8]), np.array([0, 1, 18, 19, 400], np.uint32)
    slopes = jax.jit(jax.vmap(jax.grad(ours), (None, 0)))(point, counts)
    np.testing.assert_allclose(slopes, jax.vmap(jax.jacfwd(scan), (None, 0))(point, counts), rtol=1e-4, atol=1e-6)
    seconds = jax.jit(
        lambda point: [jax.hessian(scan)(point), jax.hessian(ours)(point), jax.jacrev(jax.grad(forward))(point)]
    )
    np.testing.assert_allclose(seconds(point)[1:], [seconds(point)[0]] * 2, rtol=1e-3, atol=1e-5)
