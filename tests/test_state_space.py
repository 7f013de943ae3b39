"""`StateSpace` on a machine whose response is known, and the check that decides whether a record needs one."""

import equinox as eqx
import jax
import numpy as np
import pytest
from cases.hidden import DENOMINATOR, NUMERATOR, fitted, machine
from known_records import autoregression, lorenz_record
from scipy.linalg import solve_discrete_are
from scipy.signal import lfilter

import jaxresp as jxr
from jaxresp.analysis._hidden_states import hidden_states
from jaxresp.series import Scaling
from jaxresp.surrogates import VAR, StateSpace
from jaxresp.surrogates._state_equations import StateEquations
from jaxresp.surrogates._state_filter import Disturbances, kalman_filter
from jaxresp.surrogates._state_record import Segments, Signals
from jaxresp.surrogates._subspace import Subspace


def test_a_free_run_follows_the_machine_and_never_reads_later_outputs():
    test = machine(700, seed=1, noise=0)[0].take(np.arange(100, 700))
    run = fitted().free_run(test, warm_up=30)
    assert np.std((run.values - test.values)[30:, 0]) < 0.01  # half of the noise in the record
    blind = test.values.copy()
    blind[30:, 0] = np.nan
    np.testing.assert_array_equal(fitted().free_run(test.replace(values=blind), warm_up=30).values, run.values)
    twice = fitted().free_run(jxr.Series([test.values[:, ::-1]] * 2, names=["u", "y"]), warm_up=30)
    np.testing.assert_allclose(twice.values, np.vstack([run.values] * 2), atol=1e-9)


def test_the_response_is_the_resonance_times_the_mean_slope():
    response = jxr.response(fitted(), 12, causes=["u"], kick=0.01, samples=20_000)
    slope = np.mean(2 / np.cosh(machine(200_000)[1]) ** 2)
    exact = slope * lfilter(NUMERATOR, DENOMINATOR, np.eye(13)[0])
    np.testing.assert_allclose(response.value[:, 0, 0], exact, atol=0.02)
    assert (np.abs(response.value[:, 0, 0] - exact) <= 4 * response.se[:, 0, 0] + 1e-6).all()
    assert response.se[:, 0, 0].max() < 0.02


def test_predictions_and_noise_are_at_the_sensors_level():
    model, rows = fitted(), np.arange(50, 400)
    values = model.scaling.apply(machine(400, seed=2)[0].values)
    errors = values[rows] - model.predict(values[rows[:, None] - np.arange(1, 51)].reshape(350, -1))
    assert errors[:, 0].std() * model.scaling.scale[0] == pytest.approx(0.02, rel=0.2)
    assert model.noise.outputs * model.scaling.scale[0] == pytest.approx(0.02, rel=0.15)


def test_it_is_stored_whole_and_has_gradients(tmp_path):
    fitted().save(tmp_path / "model")
    loaded, test = jxr.load(tmp_path / "model"), machine(200, seed=1)[0]
    np.testing.assert_array_equal(loaded.free_run(test).values, fitted().free_run(test).values)
    assert loaded.draw_count == 32 and loaded.states == 2
    state, noise = np.float32(loaded.origins[0]), np.zeros(loaded.noise_size, np.float32)
    assert np.abs(eqx.filter_grad(lambda model: model.step(state, noise)[0])(loaded).parameters.outer).max() > 0


def small_equations(generator, curved=1.0):
    linear = np.array([[-0.3, 0.5, 1, 0], [-0.5, -0.2, 0, 0], [1, 0.5, 0.3, 0]])
    weights = generator.standard_normal((4, 4)), 0.1 * curved * generator.standard_normal((3, 4))
    return StateEquations(linear, *weights, np.full(2, 0.5), np.ones(1))


def test_the_compiled_derivatives_match_differences_across_gaps():
    generator = np.random.default_rng(0)
    values, equations = generator.standard_normal((50, 2)), small_equations(generator)
    values[7, 1] = values[20, 0] = np.nan
    series = jxr.Series(values).replace(regressors=np.arange(50.0)[:, None])
    segments = Segments.of(Signals.of(series, np.array([False, True]), Scaling.of(values)), 8)
    assert segments.first.tolist() == [0, 8, 16, 21, 29, 37, 45] and segments.seen.sum() == 48
    weights, nodes = np.append(equations.weights, 0.2), generator.standard_normal((7, 2))
    errors = lambda weights: segments.run(equations, weights, nodes, np.zeros(7, bool))[1].ravel()
    slopes = np.array([errors(weights - own) - errors(weights + own) for own in 1e-6 * np.eye(len(weights))]) / 2e-6
    pieces = segments.linearized(equations, 1.0 * segments.seen, weights, nodes)
    np.testing.assert_allclose(pieces.gram, slopes @ slopes.T, atol=1e-5)
    np.testing.assert_allclose(pieces.pull, slopes @ errors(weights), atol=1e-5)


def test_the_filter_reaches_the_riccati_equations_variance():
    equations, noise = (
        small_equations(np.random.default_rng(0), 0),
        Disturbances(np.array([0.1, 0.05]), np.array([0.5])),
    )
    found = kalman_filter(equations, noise, np.zeros(2), np.eye(2), np.zeros((200, 1)), np.zeros((200, 1)))
    step, sensing = np.eye(2) + 0.5 * equations.linear[:2, :2], equations.linear[2:, :2]
    exact = sensing @ solve_discrete_are(step.T, sensing.T, np.diag(noise.states**2), 0.25) @ sensing.T + 0.25
    assert np.exp(found.log_determinants[-1]) == pytest.approx(exact.item(), rel=0.03)


@pytest.mark.parametrize(("pole", "expected"), [(1.0, [True, False]), (0.98, [False, False])])
def test_a_position_is_found_to_be_an_integrator(pole, expected):
    inputs = np.random.default_rng(0).standard_normal(5000)
    values = np.column_stack([inputs, lfilter([0, 1], np.poly([pole, 0.8]), inputs)])
    signals = Signals.of(jxr.Series(values), np.array([False, True]), Scaling.of(values))
    assert Subspace.driven(signals, 16).integrators(2).tolist() == expected


class Asked(Exception):
    pass


def linear_with_an_input(seed):
    inputs, shocks = np.random.default_rng(seed).standard_normal((2, 3000))
    return jxr.Series(np.column_stack([lfilter([0, 1], [1, -0.9], inputs + 0.3 * shocks), inputs]), names=["y", "u"])


@pytest.mark.parametrize(
    ("make", "inputs", "worth_a_fit"),
    [
        (lambda: jxr.Series(autoregression(0.7, shape=(2000, 2))), (), False),
        (lambda: jxr.Series(autoregression(1.9, -0.92, shape=(5000, 1))), (), False),
        (lambda: linear_with_an_input(0), ("u",), False),
        (lambda: machine(2000)[0], ("u",), True),
        (lambda: lorenz_record().select("x"), (), True),
    ],
)
def test_the_quick_check(monkeypatch, make, inputs, worth_a_fit):
    def fit(*_, **__):
        raise Asked

    series = make()
    rival = VAR.fit(series, inputs=inputs, draws=0)
    monkeypatch.setattr(StateSpace, "of", fit)
    if worth_a_fit:
        with pytest.raises(Asked):
            hidden_states(series, inputs, rival)
    else:
        with jax.no_tracing(True):
            assert hidden_states(series, inputs, rival) is None


@pytest.mark.parametrize(("scale", "wins"), [(1.0, True), (0.0, False)])
def test_the_contest_on_held_out_rows(monkeypatch, scale, wins):
    """The trial is the shared fit, which has not seen this record, or else that fit without its units."""
    series, model = machine(2000, seed=3)[0], fitted()
    model = eqx.tree_at(lambda own: own.parameters.outer, model, scale * model.parameters.outer)
    monkeypatch.setattr(StateSpace, "of", lambda *_, **__: model)
    assert (hidden_states(series, ["u"], VAR.fit(series, inputs=["u"], draws=0)) is model) == wins


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"inputs": ["u", "y"]}, 500, "nothing to fit"),
        ({"inputs": ["v"]}, 500, "inputs names 'v'"),
        ({"states": 0}, 500, "states must be at least 1"),
        ({"states": "many"}, 500, "states must be a whole number"),
        ({}, 60, "Too few rows"),
    ],
)
def test_refusals(settings, rows, message):
    with pytest.raises(jxr.InputError, match=message):
        StateSpace.fit(machine(rows)[0], **settings)


def test_a_free_run_refuses_a_missing_input_and_another_step():
    test = machine(100)[0]
    with pytest.raises(jxr.InputError, match="missing in row 71"):
        fitted().free_run(test.replace(values=np.where(np.arange(100)[:, None] == 70, np.nan, test.values)))
    with pytest.raises(jxr.InputError, match="rows 1 apart"):
        fitted().free_run(test.replace(dt=0.5))


def test_analyze_takes_its_response_from_the_hidden_states(monkeypatch):
    series, model = machine(2000, seed=3)[0], fitted()
    monkeypatch.setattr(StateSpace, "of", lambda *_, **__: model)
    analysis = jxr.analyze(series, inputs=["u"], horizon=6)
    assert analysis.model is model and "hidden_states" in [finding.code for finding in analysis.findings]
    exact = np.mean(2 / np.cosh(machine(200_000)[1]) ** 2) * lfilter(NUMERATOR, DENOMINATOR, np.eye(7)[0])
    np.testing.assert_allclose(analysis.response.value[:, 0, 1], exact, atol=0.03)
    assert not isinstance(jxr.analyze(series, inputs=["u"], lags=2, horizon=2).model, StateSpace)
