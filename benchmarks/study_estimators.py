"""The errors of the responses from a record: on the quartic chain, and against two outside references."""

import numpy as np
import pandas as pd

import jaxresp as jxr

from ._known import records, relative_error, truth
from ._timing import SHARED

VERBS = {
    "analyze": lambda record, horizon: jxr.analyze(record, horizon=horizon).response,
    "koopman": jxr.koopman_response,
    "score": jxr.score_response,
    "debiased": jxr.debiased_response,
    "linear": jxr.linear_response,
}


def quartic():
    system = jxr.systems.QuarticChain(dt=0.005)
    true = truth(system, 30, 0.1)
    for rows in (10_000, 100_000):
        sample = [jxr.Series(record, dt=0.1) for record in records(system, 10, rows, 0.1, key=rows)]
        for name, verb in VERBS.items():
            values = [verb(record, 3).value for record in sample]
            whole = np.median([relative_error(value, true) for value in values])
            curve = np.median([relative_error(value[:, 2, 0], true[:, 2, 0]) for value in values])
            print(f"quartic chain, {rows:,} rows, {name}: {whole:.3f}; x -> z {curve:.3f}", flush=True)


def e1():
    data, table = (pd.read_csv(SHARED / "data/responses" / name) for name in ("e1_dlog.csv", "e1_irf.csv"))
    causes, effects = (data.columns.get_indexer(table[name]) for name in ("impulse", "response"))
    for column in ("irf", "orth_irf"):
        value = jxr.linear_response(data, table.step.max(), lags=2, orthogonal=column == "orth_irf").value
        print(
            f"E1, {column}: largest difference {np.abs(value[table.step, effects, causes] - table[column]).max():.1e}"
        )


def heater():
    folder = SHARED / "data/responses/heater"
    runs = pd.read_csv(folder / "step_50.csv").groupby("trajectory")
    measured = np.mean([run.T1.to_numpy()[:899] - run.T1.iloc[0] for _, run in runs], axis=0)
    for columns in (["Q1", "T1"], ["Q1", "T1", "T2"]):
        series = jxr.read(*sorted(folder.glob("sin_*.csv")), columns=columns)
        responses = {
            "linear_response": jxr.linear_response(series, inputs=["Q1"]),
            "analyze": jxr.analyze(series, inputs=["Q1"], horizon=900).response,
            "analyze, a level for each run": jxr.analyze(
                series, inputs=["Q1"], adjust={"levels": True}, horizon=900
            ).response,
        }
        for name, response in responses.items():
            predicted = response.select(causes=["Q1"], effects=["T1"]).forced(np.full(899, 50.0))[:, 0]
            print(f"heater, {', '.join(columns)}, {name}: {relative_error(predicted, measured):.3f}", flush=True)


def main():
    quartic()
    if SHARED.is_dir():
        e1()
        heater()
