"""What every surrogate reads from a record by default: its baseline and its lag order."""

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter

import jaxresp as jxr
from jaxresp.surrogates import MLP, TDNN, VAR, Nested, Reservoir, SINDy, StateSpace, Symbolic


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def seasonal(size=3.0):
    """Two independent autoregressions, of which the second has its season later."""
    season = size * np.sin(2 * np.pi * np.arange(1200)[:, None] / 12 - [0, 1])
    return jxr.Series(season + lfilter([1], [1, -0.5], normal(1200, 2), axis=0))


def slopes(model):
    """`[effect, cause]`: the mean slope of the next row by the newest."""
    past = np.asarray(model.record.states, float)[:, : 2 * model.lags]
    nudges = 0.1 * np.eye(2, past.shape[1])
    return np.array([(model.predict(past + nudge) - model.predict(past - nudge)).mean(0) / 0.2 for nudge in nudges]).T


@pytest.mark.parametrize(("surrogate", "settings"), [(VAR, {}), (SINDy, {}), (Reservoir, {"recurrent": False})])
def test_a_shared_season_is_no_link(surrogate, settings):
    np.testing.assert_allclose(slopes(surrogate.fit(seasonal(), draws=0, **settings)), np.eye(2) / 2, atol=0.1)
    assert slopes(surrogate.fit(seasonal(), draws=0, lags=1, adjust="none", **settings))[1, 0] > 0.1


@pytest.mark.parametrize(
    ("surrogate", "training"),
    [
        (MLP, "_mlp.fit_network"),
        (Nested, "_nested.fit_network"),
        (TDNN, "_tdnn.choose_problem"),
        (Symbolic, "_symbolic.FieldSearch"),
        (StateSpace, "_state_space.StateSpace.of"),
    ],
)
def test_slow_fits_are_given_the_anomalies(surrogate, training, monkeypatch):
    def stop(given, *_):
        raise StopIteration(given.values.std(axis=0) if isinstance(given, jxr.Series) else given.record.scaling.scale)

    monkeypatch.setattr(f"jaxresp.surrogates.{training}", stop)
    for settings, variance in (({}, 1 / 0.75), ({"adjust": "none"}, 1 / 0.75 + 4.5)):
        with pytest.raises(StopIteration) as stopped:
            surrogate.fit(seasonal(), **settings, **{"kind": "map"} if surrogate is Symbolic else {})
        np.testing.assert_allclose(stopped.value.value, variance**0.5, rtol=0.1)


def van_der_pol(dt):
    return odeint(lambda s, _: [s[1], 2 * (1 - s[0] ** 2) * s[1] - s[0]], [2, 0], np.arange(1200) * dt)


def logistic(rate):
    rows = [0.3]
    for _ in range(999):
        rows.append(rate * rows[-1] * (1 - rows[-1]))
    return np.array(rows)[:, None]


def relaxing():
    rows = [np.full((30, 1), 2.0)]
    for noise in normal(60, 30, 1):
        rows.append(rows[-1] - 0.05 * (rows[-1] + rows[-1] ** 3) + 0.04 * noise)
    return np.stack(rows, axis=1)


OWN = {
    "a harmonic oscillator": lambda: np.sin(np.arange(1200)[:, None] / 8 - [0, np.pi / 2]) + 0.03 * normal(1200, 2),
    "a limit cycle": lambda: van_der_pol(0.1) + 0.05 * normal(1200, 2),
    "a coarsely sampled limit cycle": lambda: van_der_pol(0.9),
    "a resonance": lambda: lfilter([1], [1, -1.6, 0.9], normal(1200, 2), axis=0),
    "chaos in two bands": lambda: logistic(3.6),
    "runs that relax from one start": relaxing,
}


@pytest.mark.parametrize("name", OWN)
def test_a_systems_own_motion_stays_in(name):
    series = jxr.Series(OWN[name]())
    model = SINDy.fit(series, draws=0, kind="map")
    np.testing.assert_allclose(model.scaling.scale, series.values.std(axis=0), rtol=1e-3)


def test_lags_are_read_from_the_record():
    memory = lfilter([1], [1, -0.3, 0.5], normal(1500, 2), axis=0)
    assert SINDy.fit(memory, draws=0).lags == 2
    # A line would gain from further lags on each of these, and a curve does not.
    for rows, kind in ((logistic(3.7), "auto"), (van_der_pol(0.1), "auto"), (van_der_pol(0.1), "map")):
        assert SINDy.fit(rows, kind=kind, draws=0).lags == 1


@pytest.mark.parametrize("estimator", [jxr.koopman_response, jxr.score_response, jxr.debiased_response])
def test_a_push_on_a_persistent_input_lasts_one_row(estimator):
    noise = normal(8000, 2)
    u = lfilter([1], [1, -0.7], noise[:, 0])
    y = lfilter([0, 0.8], [1, -0.5], u) + lfilter([0.3], [1, -0.5], noise[:, 1])
    response = estimator(jxr.Series({"u": u, "y": y}), 4, inputs=["u"])
    assert response.inputs == ("u",)
    np.testing.assert_allclose(response.value[1:, :, 0], np.outer(0.5 ** np.arange(4), [0, 0.8]), atol=0.06)
