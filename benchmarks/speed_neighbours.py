"""Cross mapping beside pyEDM and fastccm, and transfer entropy on five variables. In CPU seconds, on one thread."""

import sys

import numpy as np
import pandas as pd

import jaxresp as jxr

from ._timing import compare, cpu_seconds, one_core

CLASSICAL = {"delay": 1, "exclusion": 0, "lags": 0, "libraries": (), "surrogates": 0, "adjust": "none"}


def logistic_chain(size, rows, noise=0.02):
    generator = np.random.default_rng(0)
    values, rates = generator.uniform(0.2, 0.8, (rows, size)), generator.uniform(3.7, 3.85, size)
    for row in range(1, rows):
        last = values[row - 1]
        values[row] = last * (rates * (1 - last) - 0.1 * np.append(0, last[:-1]))
    return values + noise * generator.standard_normal(values.shape)


def cross_map():
    import pyEDM
    import torch
    from fastccm import PairwiseCCM

    torch.set_num_threads(1)
    sizes = [(2, 1000, 3), (10, 1000, 3), (50, 1000, 5), (200, 1000, 3), (10, 3000, 4), (10, 3000, 10), (5, 10_000, 3)]
    for size, rows, dimension in sizes:
        values = logistic_chain(size, rows)
        embedded = [
            np.column_stack([own[dimension - 1 - lag : rows - lag] for lag in range(dimension)]) for own in values.T
        ]
        causes = [own[dimension - 1 :, None] for own in values.T]
        ours = lambda values=values, dimension=dimension: jxr.cross_map(values, dimension=dimension, **CLASSICAL)
        peer = lambda embedded=embedded, causes=causes: PairwiseCCM().score_matrix(embedded, causes, exclusion_window=0)
        frame, score = pd.DataFrame(values[:, :2], columns=["x", "y"]).reset_index(), ours().score
        exact = pyEDM.CCM(
            dataFrame=frame,
            columns="y",
            target="x",
            E=dimension,
            libSizes=[rows - dimension + 1],
            sample=1,
            parallel=False,
        )
        gaps = abs(score[1, 0] - exact["y:x"].iloc[0]), np.abs(score - peer()[0].T)[~np.eye(size, dtype=bool)].max()
        label = f"cross_map, {size} x {rows:,}, E={dimension} (off pyEDM by {gaps[0]:.0e}, fastccm by {gaps[1]:.0e})"
        compare(label, cpu_seconds(ours), fastccm=cpu_seconds(peer))
    for size, rows in ((2, 1000), (10, 3000)):
        values = logistic_chain(size, rows)
        compare(
            f"cross_map with all defaults, {size} x {rows:,}",
            cpu_seconds(lambda values=values: jxr.cross_map(values), 1),
        )


def transfer_entropy():
    for lags, coupling in (
        (1, np.eye(5, k=-1) / 2),
        (3, np.eye(5, k=-1) / 2),
        (3, (np.tri(5, k=-1) - np.tri(5, k=-1).T) / 2),
    ):
        values = np.random.default_rng(0).standard_normal((3000, 5))
        for row in range(3, len(values)):
            values[row] += (
                0.5 * values[row - 1] - 0.3 * (lags == 3) * values[row - 3] + coupling @ np.tanh(1.5 * values[row - 1])
            )
        label = f"transfer_entropy, 5 x 3,000, {lags} lags, {np.count_nonzero(coupling)} links"
        compare(label, cpu_seconds(lambda values=values: jxr.transfer_entropy(values), 1))


def main(*parts):
    with one_core():
        for part in parts or ("cross_map", "transfer_entropy"):
            globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
