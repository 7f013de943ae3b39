"""How often the 95% bands of mediation, scenarios, counterfactuals, instruments and variance shares hold the truth."""

import collections
import sys
import time

import numpy as np

import jaxresp as jxr

from ._timing import SHARED, compare

NAMES, HORIZON = ["x", "m", "y"], 8
CHAIN = np.array([[0.6, 0, 0.1], [0.5, 0.4, 0], [0.2, 0.5, 0.3]])
SYSTEMS = {
    "linear": lambda state: CHAIN @ state,
    "saturating": lambda s: np.array(
        [0.6 * s[0], 0.3 * s[1] + np.tanh(2 * s[0]), 0.4 * s[2] + 0.5 * s[1] + 0.3 * s[0]]
    ),
    "product": lambda s: np.array([0.5 * s[0], 0.4 * s[1] + 0.6 * s[0], 0.3 * s[2] + 0.4 * s[0] * s[1] + 0.4 * s[1]]),
}


def paths(step, start, noise, held=None):
    """`[row, variable, ...]` after `start`. `held[row]` are the variable to set and its value."""
    rows = [start]
    for at, own in enumerate(noise):
        rows.append(step(rows[-1]) + own)
        if held is not None:
            rows[-1][held[0]] = held[1][at]
    return np.array(rows[1:])


def truths(step, start):
    """By brute force: what passes from x to y through m, and the courses with x held at 1 and without."""
    noise = np.random.default_rng(1).standard_normal((HORIZON + 1, *start.shape))
    free, kicked = paths(step, start, noise), start + 1e-6 * np.eye(3, 1)
    through = (paths(step, kicked, noise) - paths(step, kicked, noise, (1, free[:, 1]))).mean(axis=-1) / 1e-6
    return through[1:HORIZON, 2], paths(step, start, noise, (0, np.ones(HORIZON + 1))).mean(axis=-1), free.mean(axis=-1)


def held_by(scenario, column, truth):
    table, prefix = scenario.to_xarray(), "change_" * (column == "change")
    return ((table[f"{prefix}low"] <= truth) & (truth <= table[f"{prefix}high"])).to_numpy()[2:, 1:].mean()


def interventions(name, records, rows=500):
    step, found = SYSTEMS[name], collections.defaultdict(list)
    stationary = paths(step, np.zeros((3, 100_000)), np.random.default_rng(0).standard_normal((40, 3, 100_000)))[-1]
    through, value, free = truths(step, stationary)
    for seed in range(records):
        noise, start = np.random.default_rng(100 + seed).standard_normal((rows, 3)), stationary[:, seed]
        record = jxr.Series(paths(step, start, noise), names=NAMES)
        analysis = jxr.analyze(record, horizon=HORIZON, key=seed)
        part = analysis.response - jxr.response(analysis.model, HORIZON, hold=["m"], causes=["x"], samples=2000)
        low, high = (end[2:, 2, 0] for end in part.interval())
        found["through a mediator"].append(np.mean((low <= through) & (through <= high)))
        scenario = jxr.intervene(analysis.model, HORIZON, hold={"x": 1.0}, key=seed)
        found["scenario, value"].append(held_by(scenario, "value", value))
        found["scenario, change"].append(held_by(scenario, "change", value - free))
        scenario = jxr.intervene(analysis.model, HORIZON, hold={"x": 1.0}, history=record, key=seed)
        _, later, unheld = truths(step, np.repeat(record.values[-1][:, None], 20_000, axis=1))
        found["from a history, value"].append(held_by(scenario, "value", later))
        found["from a history, change"].append(held_by(scenario, "change", later - unheld))
        altered = paths(step, record.values[0] * [0, 1, 1], noise[1:], (0, np.zeros(rows)))
        replay = analysis.counterfactual(hold={"x": 0.0})
        found["counterfactual"].append(held_by(replay, "value", np.vstack([record.values[:1], altered])))
    print(
        f"{name}, {records} records: " + "; ".join(f"{key} {np.mean(own):.3f}" for key, own in found.items()),
        flush=True,
    )


def instruments(records=200):
    matrix = np.array([[0.5, 0], [0.4, 0.3]])
    truth = np.array([np.linalg.matrix_power(matrix, lag)[:, 0] for lag in range(HORIZON + 1)])
    cases = {
        "white confounder": (1, 0, 0),
        "hidden driver": (1, 0.7, 0.5),
        "weak": (0.15, 0.7, 0),
        "useless": (0, 0, 0),
    }
    for label, (strength, memory, own) in cases.items():
        step = lambda s, g=strength, a=memory, b=own: (
            np.array([*(matrix @ s[:2]), b * s[2], a * s[3]])
            + np.array([g * b * s[2] + a * s[3], (a + (a > 0)) * s[3], 0, 0])
        )
        mixing, found = np.array([[0.5, 0, strength, 1], [0, 0.5, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]), []
        for seed in range(records):
            noise = np.random.default_rng(1000 + seed).standard_normal((550, 4)) @ mixing.T
            record = jxr.Series(paths(step, np.zeros(4), noise)[50:, :3], names=["x", "y", "z"])
            responses = (
                jxr.linear_response(record, HORIZON, instrument={"x": "z"}, method=m)
                for m in ("markov", "direct", "proxy")
            )
            bands = np.array([response.interval() for response in responses])[..., 0]
            found.append(((bands[:, 0] <= truth) & (truth <= bands[:, 1]))[:, 1:].mean(axis=(1, 2)))
        print(f"instrument, {label}: markov, direct, proxy {np.mean(found, axis=0).round(3)}", flush=True)


def linear_bands(records=200):
    curves, found = np.array([np.linalg.matrix_power(CHAIN, lag) for lag in range(HORIZON + 1)]), []
    shares, forcing = (curves**2).cumsum(axis=0), np.sin(np.arange(HORIZON + 1.0)) + 1
    shares /= shares.sum(axis=-1, keepdims=True)
    forced = paths(SYSTEMS["linear"], np.zeros(3), np.outer(forcing, [1, 0, 0]))[:-1]
    for seed in range(records):
        first, second = (
            paths(SYSTEMS["linear"], np.zeros(3), own)
            for own in np.random.default_rng(seed).standard_normal((2, 500, 3))
        )
        _, low, high = jxr.linear_response(first, HORIZON, orthogonal=True).variance_shares(level=0.95)
        own = [((low <= shares) & (shares <= high))[2:, 1:, :2].mean()]
        _, low, high = jxr.linear_response(first, HORIZON).select(causes=["x0"]).forced(forcing, level=0.95)
        own.append(((low[1:] <= forced) & (forced <= high[1:]))[1:].mean())
        low, high = (
            jxr.analyze(first, horizon=HORIZON).response - jxr.analyze(second, horizon=HORIZON).response
        ).interval()
        found.append([*own, ((low <= 0) & (high >= 0))[1:, 1:, :2].mean()])
    print(f"variance shares, forced, difference of two records: {np.mean(found, axis=0).round(3)}", flush=True)


def tigramite():
    """The same graph in both. `LinearMediation` counts the paths that pass through the mediator at any lag."""
    from tigramite.data_processing import DataFrame
    from tigramite.models import LinearMediation

    climate = SHARED / "data/climate/xro_indices.csv"
    chain = paths(SYSTEMS["linear"], np.zeros(3), np.random.default_rng(0).standard_normal((2000, 3)))
    for values, roles in [(chain, (0, 1, 2))] + ([(jxr.read(climate).values, (0, 4, 7))] if climate.exists() else []):
        size, (cause, mediator, effect) = values.shape[1], roles
        same = values[HORIZON - 2 :]  # tigramite leaves out as many rows as its longest lag
        jxr.response(jxr.surrogates.VAR.fit(same), 1, hold=["x0"]).interval()  # imports
        parents = {at: [(other, -lag) for other in range(size) for lag in (1, 2)] for at in range(size)}
        start, peer = time.process_time(), LinearMediation(DataFrame(values), data_transform=None)
        peer.fit_model(parents, tau_max=HORIZON)
        peer.fit_model_bootstrap(boot_samples=200, seed=0)
        theirs = time.process_time() - start
        start = time.process_time()
        model = jxr.surrogates.VAR.fit(same, lags=2, adjust="none", draws=200)
        through = jxr.response(model, HORIZON) - jxr.response(model, HORIZON, hold=[f"x{mediator}"])
        through.interval()
        ours = time.process_time() - start
        expected = [peer.get_mce(cause, -lag, effect, mediator) for lag in range(1, HORIZON + 1)]
        gap = np.abs(through.value[1:, effect, cause] - expected).max() / np.abs(expected).max()
        compare(
            f"mediation, {size} x {len(values):,}, 200 refits (differ by {gap:.0e} of the peak)", ours, tigramite=theirs
        )


def main(*parts):
    studies = {name: lambda name=name: interventions(name, 200 if name == "linear" else 30) for name in SYSTEMS}
    studies |= {"instruments": instruments, "linear_bands": linear_bands, "tigramite": tigramite}
    for part in parts or studies:
        studies[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
