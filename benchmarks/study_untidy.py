"""False links, power and coverage of `analyze` on random systems with the complications of real records."""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import jaxresp as jxr
from tests.untidy_records import COMPLICATIONS, HORIZON, draw

# Seeds below this were used in development.
FIRST_UNSEEN = 200_000


def outcome(seed, count=None):
    case, began = draw(seed, count), time.process_time()
    analysis = jxr.analyze(case.record, horizon=HORIZON)
    linked, (low, high) = analysis.graph.linked, analysis.response.interval()
    # A link that cannot be oriented is marked both ways, and is true if either is.
    true = case.linked | case.linked.T & ~analysis.graph.directed
    slack = 1e-3 * np.abs(case.response) + 1e-9
    covered = (low - slack <= case.response) & (case.response <= high + slack)
    large = np.abs(case.response[1:]) > 0.05
    return {
        "seed": seed,
        "complications": case.complications,
        "false": (linked & ~true).any(),
        "found": linked[case.clear].mean() if case.clear.any() else np.nan,
        "covered": covered[1:].mean(),
        "large covered": covered[1:][large].mean(),
        "seconds": time.process_time() - began,
    }


def summary(outcomes):
    table = pd.DataFrame(outcomes).drop(columns="seed")
    groups = {name: table[[name in own for own in table.complications]] for name in COMPLICATIONS} | {"all": table}
    rows = {name: {"records": len(own), **own.drop(columns="complications").mean()} for name, own in groups.items()}
    return pd.DataFrame(rows).T.round(3)


def main(records=1000, first=FIRST_UNSEEN):
    warnings.simplefilter("ignore")
    print(summary([outcome(seed) for seed in range(first, first + records)]).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
