"""The training loop, and the responses of the surrogates that have hidden units."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known_records import (
    autoregression,
    kicked,
    lorenz,
    lorenz_record,
    model_step,
    quartic,
    quartic_record,
    record,
    relative_error,
    sde_step,
)

import jaxresp as jxr
from jaxresp.dynamics import rk4
from jaxresp.fitting._training import train
from jaxresp.surrogates import MLP, Nested, Reservoir, SINDy

INPUTS = np.random.default_rng(0).standard_normal((1000, 2))
HELD_OUT = np.arange(1000) % 5 == 0


def loss(weights, rows, steepness):
    return jnp.mean(jnp.cosh(steepness * (rows[0] @ weights - rows[1])))


def trained(targets, steepness=(1.0, 1.0, 1.0), **settings):
    rows = INPUTS, targets
    return train(loss, np.zeros((3, 2)), rows, HELD_OUT, settings=np.array(steepness), rate=0.05, **settings)


def test_training_converges_and_stops_early():
    result = trained(INPUTS @ [1, 2], steps=10_000)
    np.testing.assert_allclose(result.parameters, [[1, 2]] * 3, atol=0.02)
    assert result.steps < 2000


def test_held_out_rows_only_decide_when_to_stop():
    assert not trained(np.where(HELD_OUT, -1, 1) * (INPUTS @ [0.3, 0.5])).parameters.any()


def test_members_that_diverge_are_dropped_or_refused():
    result = trained(INPUTS @ [1, 2], (1.0, 1e3, 1.0))
    assert result.sound.tolist() == [True, False, True] and len(result.survivors().parameters) == 2
    with pytest.raises(jxr.NumericalError, match="diverged for 2 of 3"):
        trained(INPUTS @ [1, 2], (1.0, 1e3, 1e3))


@functools.cache
def fitted(kind):
    return kind.fit(quartic_record(), draws=8)


@functools.cache
def quartic_response():
    return kicked(sde_step(quartic, 0.1, 8), quartic_record().values[::20], 15, 0.01)


@pytest.mark.parametrize("kind", [SINDy, MLP, Nested, Reservoir])
def test_the_quartic_chain(kind):
    response = kicked(model_step(fitted(kind)), quartic_record().values[::20], 15, 0.01)
    assert fitted(kind).kind == "sde" and relative_error(response, quartic_response()) < 0.06


@pytest.mark.parametrize(("kind", "noise", "most"), [(SINDy, 0.01, 0.03), (MLP, 0, 0.1), (MLP, 0.01, 0.1)])
def test_lorenz_over_one_lyapunov_time(kind, noise, most):
    starts, model = lorenz_record().values[::20], kind.fit(lorenz_record(noise), draws=0)
    truth = kicked(lambda states: rk4(lorenz, states, 0.01), starts, 110, 0.5)
    assert relative_error(kicked(model_step(model), starts, 110, 0.5), truth) < most


@pytest.mark.parametrize("kind", [MLP, Nested, Reservoir])
def test_a_draw_moves_the_field_by_about_its_error(kind):
    model = fitted(kind)
    states, truth = model.record.states, quartic(model.scaling.undo(model.record.states)) * 0.1 / model.scaling.scale
    drawn = [
        type(model)(**vars(model) | {"parameters": jax.tree.map(lambda leaf, at=at: leaf[at], model.draws)})
        for at in range(8)
    ]
    spread = np.sqrt(np.mean([(one.field(states) - model.field(states)) ** 2 for one in drawn]))
    assert 0.6 < spread / np.sqrt(np.mean((model.field(states) - truth) ** 2)) < 1.8


def test_nested_channels_sum_to_the_field_and_find_the_curves():
    model = fitted(Nested)
    constant, linear, nonlinear = model.channels(states := quartic_record().values[:50])
    field = model.field(model.scaling.apply(states)) * model.scaling.scale / model.dt
    np.testing.assert_allclose(constant + (linear + nonlinear).sum(axis=-1), field, atol=1e-6)
    table = model.to_frame().set_index(["cause", "effect"])
    assert table.slope["x", "y"] == pytest.approx(1, abs=0.15) and abs(table.slope["x", "z"]) < 0.15
    assert table.nonlinear["x", "x"] > 10 * table.nonlinear["x", "y"]


def test_the_papers_architecture():
    series = record(lambda x: 3.8 * x * (1 - x), [0.2], 1000)
    model = MLP.fit(series, architecture="paper", members=1, steps=300, draws=0)
    assert [layer.weights.shape[1:] for layer in model.parameters.field.layers] == [(1, 50), (50, 50), (50, 50)]
    standard = model.scaling.apply(series.values)
    assert np.std(model.predict(standard[:-1]) - standard[1:]) < 0.02


def test_a_reservoir_remembers_only_where_that_helps(pair):
    assert not Reservoir.fit(pair, draws=0).recurrent
    model = Reservoir.fit(autoregression(0.3, 0, 0.5), lags=1, draws=0)

    @jax.jit
    def slopes(model):
        step = lambda state, _: (model.step(state, jnp.zeros(1)), model.observe(state)[0])
        path = lambda state, push: jax.lax.scan(step, model.kick(state, push), length=7)[1]
        return jax.vmap(jax.jacfwd(path, 1), (0, None))(model.origins[:256], jnp.zeros(1)).mean(axis=0)[:, 0]

    assert model.recurrent and model.lift(np.zeros((2, 1))).shape == (2, 51)
    np.testing.assert_allclose(slopes(model), [1, 0.3, 0.09, 0.527, 0.308, 0.137, 0.305], atol=0.05)


def test_a_lasso_readout_is_sparse():
    model = Reservoir.fit(quartic_record(), readout="lasso", draws=2)
    states = model.scaling.undo(model.record.states)
    assert np.mean(model.parameters.field == 0) > 0.3
    assert relative_error(model.field(model.record.states) * model.scaling.scale / 0.1, quartic(states)) < 0.15


def test_a_given_penalty_is_used():
    model = Reservoir.fit(quartic_record(), penalty=1e6, draws=0)
    assert np.abs(model.parameters.field[:, 4:]).max() < 1e-6


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (MLP, {"hidden": ()}, "at least one layer"),
        (MLP, {"activation": "step"}, "activation must be one of"),
        (Reservoir, {"recurrent": True, "kind": "sde"}, "is a map"),
        (Reservoir, {"radius": 1.2}, "between 0 and 1"),
    ],
)
def test_refusals(pair, kind, settings, message):
    with pytest.raises(jxr.InputError, match=message):
        kind.fit(pair, **settings)
