"""Seasons and regimes: how often a dependence is claimed, and how often each label's bands cover its response."""

import sys

import numpy as np
import pandas as pd

import jaxresp as jxr

HORIZON = 6
MONTHS = pd.date_range("1950-01", periods=840, freq="MS")
TURN = np.pi / 6


def record(recursions, labels, rng, sizes=None):
    """Row t is `recursions[labels[t]] @ row t - 1` plus noise."""
    values = rng.standard_normal((len(labels), len(recursions[labels[0]])))
    values *= 1 if sizes is None else sizes[:, None]
    for row in range(1, len(values)):
        values[row] += recursions[labels[row]] @ values[row - 1]
    return values


def truth(recursions, labels, label):
    """`[lag, effect, cause]`: the mean product of the recursions that follow each row with this label."""
    starts = np.flatnonzero(labels == label)
    products = [np.tile(np.eye(len(recursions[label])), (len(starts), 1, 1))]
    for lag in range(1, HORIZON + 1):
        ahead = (starts + lag) % len(labels) if len(recursions) == 12 else (starts + lag).clip(max=len(labels) - 1)
        products.append(np.array([recursions[own] for own in labels[ahead]]) @ products[-1])
    return np.mean(products, axis=1)


def seasonal(recursion, noise=lambda month: 1.0):
    def case(rng):
        shift, labels = rng.uniform(0, 12), np.asarray(MONTHS.month)
        recursions = {month: np.array(recursion(TURN * (month + shift))) for month in range(1, 13)}
        values = record(recursions, labels, rng, np.array([noise(TURN * (month + shift)) for month in labels]))
        return pd.DataFrame(values, MONTHS), "auto", recursions, labels

    return case


def regimes(rng):
    labels = np.repeat(rng.permutation(np.resize(["rest", "task", "sleep"], 24)), 50)
    links = {"rest": (0.5, 0.0), "task": (0.5, 0.6), "sleep": (0.8, -0.3)}
    recursions = {label: np.array([[own, 0], [link, 0.4]]) for label, (own, link) in links.items()}
    return record(recursions, labels, rng), labels, recursions, labels


CASES = {
    "no dependence": seasonal(lambda turn: [[0.6, 0, 0], [0.4, 0.3, 0], [0, -0.3, 0.7]]),
    "only the noise varies": seasonal(lambda turn: [[0.6, 0], [0.4, 0.3]], lambda turn: 1 + 0.6 * np.cos(turn)),
    "a link whose sign follows the season": seasonal(lambda turn: [[0.6, 0], [0.6 * np.cos(turn), 0.3]]),
    "seasonal persistence": seasonal(lambda turn: [[0.7 + 0.3 * np.cos(turn), 0.2], [-0.2, 0.6]]),
    "a link in winter alone": seasonal(lambda turn: [[0.6, 0], [0.8 * max(np.cos(turn), 0) ** 2, 0.3]]),
    "three regimes": regimes,
}


def outcome(case, seed):
    data, by, recursions, labels = case(np.random.default_rng([15, seed]))
    analysis, covered = jxr.analyze(data, horizon=HORIZON, by=by), []
    for label in recursions:
        true, (low, high) = (
            truth(recursions, labels, label),
            analysis.responses.get(label, analysis.response).interval(),
        )
        covered += ((low <= true) & (true <= high))[1:][true[1:] != 0].tolist()
    return {"varies": bool(analysis.responses), "link found": analysis.graph.linked[1, 0], "covered": np.mean(covered)}


def main(records=200, first=1000):
    for name, case in CASES.items():
        means = pd.DataFrame([outcome(case, seed) for seed in range(first, first + records)]).mean()
        print(f"{name}: " + ", ".join(f"{column} {value:.1%}" for column, value in means.items()), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
