"""Random small systems, recorded with one to three of the complications of real records."""

import dataclasses

import numpy as np

HORIZON = 6
BURN_IN = 60
CURVES = {"linear": lambda x: x, "saturating": lambda x: 1.5 * np.tanh(x), "square": lambda x: 0.5 * x + 0.3 * x * x}
SINGLE_RUN = ["trend", "shift", "cycle", "uneven times"]
MANY_RUNS = ["levels", "drifts", "phases", "evoked", "subjects", "short panel"]
ANY = ["gaps", "sensor noise", "outliers", "held values", "mixed rates", "hidden driver", "heavy tails", "flag"]
COMPLICATIONS = SINGLE_RUN + MANY_RUNS + ANY


@dataclasses.dataclass
class System:
    memory: np.ndarray
    links: list  # (effect, cause, lag, weight, curve), from earlier variables to later ones
    loadings: np.ndarray  # of a hidden driver

    def run(self, noise, hidden, scatter=0.0, push=None):
        """`noise[row, run, variable]` to values. `push` is `(row, variable, size)`."""
        values = noise + hidden[..., None] * self.loadings
        if push:
            values[push[0], :, push[1]] += push[2]
        for row in range(3, len(values)):
            values[row] += self.memory * values[row - 1]
            for at, (effect, cause, lag, weight, curve) in enumerate(self.links):
                own = weight + (scatter[at] if np.ndim(scatter) else 0)
                values[row, :, effect] += own * CURVES[curve](values[row - lag, :, cause])
        return values


@dataclasses.dataclass
class Case:
    complications: list
    record: object
    linked: np.ndarray
    clear: np.ndarray
    response: np.ndarray


def _system(rng, hidden):
    size = rng.integers(2, 6)
    curved, instant, links = rng.random() < 0.4, rng.random() < 0.3, []
    for effect in range(1, size):
        for cause in rng.permutation(effect)[: rng.choice([0, 1, 1, 1, 2])]:
            lag = 0 if instant and not links else rng.choice([1, 1, 1, 2, 3])
            curve = rng.choice(list(CURVES)) if curved and cause == 0 else "linear"
            links.append((effect, int(cause), int(lag), rng.choice([-1, 1]) * rng.uniform(0.3, 0.7), str(curve)))
    loadings = np.zeros(size)
    loadings[rng.permutation(size)[:2]] = hidden * rng.uniform(0.3, 0.7, 2)
    return System(rng.uniform(0.3, 0.8, size), links, loadings)


def _noises(rng, shape, heavy):
    noise = rng.standard_t(heavy, shape) * np.sqrt(1 - 2 / heavy) if heavy else rng.standard_normal(shape)
    hidden = rng.standard_normal(shape[:2])
    for row in range(1, len(hidden)):
        hidden[row] += 0.85 * hidden[row - 1]
    return noise, hidden


def draw(seed, count=None):
    """The case of this seed. `count` fixes the number of complications."""
    rng = np.random.default_rng([14, seed])
    pool = ANY + (MANY_RUNS if rng.random() < 0.45 else SINGLE_RUN)
    chosen = rng.choice(pool, rng.integers(1, 4) if count is None else count, replace=False).tolist()
    has = lambda name: name in chosen
    system = _system(rng, has("hidden driver"))
    size, total = len(system.memory), rng.choice([800, 1500, 3000])
    runs = (
        total // rng.integers(8, 25)
        if has("short panel")
        else rng.integers(6, 30)
        if set(chosen) & set(MANY_RUNS)
        else 1
    )
    rows, heavy = total // runs, rng.uniform(3, 5) * has("heavy tails")
    scatter = rng.normal(0, rng.uniform(0.05, 0.2), (len(system.links), runs)) * has("subjects")
    values = system.run(*_noises(rng, (BURN_IN + rows, runs, size), heavy), scatter)[BURN_IN:].swapaxes(0, 1)
    spread, time = values.std(axis=(0, 1)), np.arange(rows)[:, None] - rng.integers(0, 3, size)
    strength = lambda low, high: spread * rng.uniform(low, high) * rng.uniform(0.6, 1.4, size)
    each_run = lambda: rng.standard_normal((runs, 1, 1)) + 0.5 * rng.standard_normal((runs, 1, size))
    period = rng.choice([12, 24, rng.uniform(8, 40)])
    values = values + has("trend") * strength(1, 5) * (time / rows) ** rng.integers(1, 3)
    values += has("shift") * strength(1, 3) * (time > rng.uniform(0.2, 0.8) * rows)
    values += has("cycle") * strength(0.5, 3) * np.sin(2 * np.pi * time / period)
    values += (has("levels") or has("short panel")) * strength(0.5, 3) * each_run()
    values += has("drifts") * strength(0.5, 3) * each_run() * (2 * time / rows - 1)
    values += has("phases") * strength(0.5, 2) * np.sin(2 * np.pi * (time / period + rng.random((runs, 1, 1))))
    values += has("evoked") * strength(1, 4) * np.exp(-(((time / rows - rng.uniform(0.2, 0.6)) / 0.1) ** 2) / 2)
    noisy = rng.random(size) < 0.6
    noisy[rng.integers(size)] = True
    values += has("sensor noise") * noisy * strength(0.2, 0.8) * rng.standard_normal(values.shape)
    slow, step = rng.integers(size), rng.integers(2, 4)
    if has("held values"):
        values[..., slow] = values[:, np.arange(rows) // step * step, slow]
    if has("mixed rates"):
        values[:, np.arange(rows) % step > 0, (slow + 1) % size] = np.nan
    if has("outliers"):
        wild = rng.random(values.shape) < rng.uniform(0.001, 0.01)
        values = (
            np.where(wild, rng.choice([-6999.0, np.nan]), values)
            if rng.random() < 0.3
            else values + wild * strength(8, 30) * rng.choice([-1, 1], values.shape)
        )
    if has("gaps"):
        values[rng.random(values.shape) < rng.uniform(0.03, 0.25)] = np.nan
    if has("uneven times"):
        values[:, rng.random(rows) < rng.uniform(0.1, 0.4)] = np.nan
    linked, clear = np.zeros((2, size + has("flag"), size + has("flag")), bool)
    for effect, cause, _, weight, _ in system.links:
        linked[effect, cause], clear[effect, cause] = True, abs(weight) > 0.4
    response = np.zeros((HORIZON + 1, *linked.shape))
    response[:, :size, :size] = _response(system, rng, heavy)
    if has("flag"):
        flag = np.zeros((runs * rows, 1))
        flag[rng.choice(runs * rows, rng.choice([1, 5, 30]), replace=False)] = 1
        values, response[0, size, size] = np.concatenate([values, flag.reshape(runs, rows, 1)], axis=2), 1
    return Case(chosen, values if runs > 1 else values[0], linked, clear, response)


def _response(system, rng, heavy, paths=4000):
    size = len(system.memory)
    noises = _noises(rng, (30 + HORIZON + 1, paths, size), heavy)
    pushed = lambda cause, push: system.run(*noises, push=(30, cause, push))[30:].mean(axis=1)
    return np.stack([(pushed(cause, 0.01) - pushed(cause, -0.01)) / 0.02 for cause in range(size)], axis=-1)
