"""The graph methods beside tigramite, statsmodels, scikit-learn and infomeasure, and their peak memory."""

import contextlib
import sys
import warnings

import numpy as np

import jaxresp as jxr
from jaxresp.series import windows

from ._timing import compare, one_core, seconds, whole_process
from .study_graph_calibration import network, pair, run


def discover(sizes=(15, 50)):
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    record, _ = network(50, 2000, 0)
    for size in sizes:
        peer = lambda size=size: PCMCI(DataFrame(record[:, :size]), ParCorr()).run_pcmci(tau_min=1, tau_max=3)
        ours = seconds(lambda size=size: jxr.discover(record[:, :size], lags=3))
        compare(f"discover, {size} variables, 2,000 rows, lags=3", ours, pcmci=seconds(peer, 1, warm=False))
    for size in (10, 50):
        compare(
            f"discover, {size} variables, automatic lags", seconds(lambda size=size: jxr.discover(record[:, :size]), 2)
        )


def granger():
    from statsmodels.tsa.api import VAR
    from statsmodels.tsa.stattools import grangercausalitytests

    for size in (5, 20):
        record, _ = network(size, 2000, 0)
        pairs = np.argwhere(~np.eye(size, dtype=bool)).tolist()

        def conditional(record=record, pairs=pairs):
            fit = VAR(record).fit(3)
            return [fit.test_causality(effect, cause).pvalue for effect, cause in pairs]

        def pairwise(record=record, pairs=pairs):
            return [grangercausalitytests(record[:, pair], [3]) for pair in pairs]

        for label, peer in {"conditional": conditional, "pairwise": pairwise}.items():
            ours = seconds(
                lambda record=record, label=label: jxr.granger(
                    record, lags=3, conditional=label != "pairwise", adjust="none"
                )
            )
            with contextlib.redirect_stdout(None):
                theirs = seconds(peer, 1, warm=False)
            compare(f"{label} granger, {size} variables, 2,000 rows", ours, statsmodels=theirs)


def neural(size=5, rows=2000, lags=3, members=5):
    """The peer's networks have the same shape and batch, and stop on held-out rows by its own rule."""
    from sklearn.neural_network import MLPRegressor

    record, _ = network(size, rows, 0)
    table = windows(jxr.Series(record), lags)

    def peer():
        for effect, cause, member in np.ndindex(size, size, members):
            seen = table.past[:, (np.arange(size * lags) % size != cause) | (cause == effect)]
            net = MLPRegressor(hidden_layer_sizes=16, activation="tanh", batch_size=64, learning_rate_init=0.02)
            net.set_params(early_stopping=True, random_state=member).fit(seen, table.now[:, effect]).predict(seen)

    ours = seconds(lambda: jxr.neural_granger(record, lags=lags, members=members), 2)
    compare(
        f"neural_granger, {size * size * members} networks, {rows:,} rows", ours, sklearn=seconds(peer, 1, warm=False)
    )


def transfer_entropy():
    import infomeasure

    for rows in (1000, 5000):
        record = run(pair, 2, 1, 0, rows)[0]
        peer = lambda record=record: infomeasure.estimator(
            *record.T, measure="te", approach="ksg", k=4
        ).statistical_test(n_tests=100)
        ours = lambda record=record: jxr.transfer_entropy(record, lags=1, neighbours=4, surrogates=100, targets=["x1"])
        compare(
            f"transfer_entropy, {rows:,} rows, 100 surrogates",
            seconds(ours, 1),
            infomeasure=seconds(peer, 1, warm=False),
        )


def memory():
    for rows, size in ((10_000, 200), (1_000_000, 10)):
        elapsed, gigabytes = whole_process(f"""
import numpy as np, scipy.signal, jaxresp as jxr
record = np.random.default_rng(0).standard_normal(({size}, {rows}))
for at in range({size}):
    record[at] = scipy.signal.lfilter([1], [1, -0.5], record[at] + 0.3 * (at > 0) * np.roll(record[at - 1], 2))
graph = jxr.discover(record.T)
assert np.diag(graph.linked, -1).all() and graph.linked.sum() < 1.25 * {size}, graph
""")
        print(f"discover, {size} variables, {rows:,} rows, whole process: {elapsed:.3g} s, {gigabytes:.2f} GB")


def main(*parts):
    warnings.simplefilter("ignore")
    with one_core():
        for part in parts or ("discover", "granger", "neural", "transfer_entropy", "memory"):
            globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
