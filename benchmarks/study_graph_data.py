"""`discover` on other people's records with known graphs, beside the best peer of each family."""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import jaxresp as jxr

from ._timing import SHARED


def scores(record, links):
    began = time.process_time()
    frame = jxr.discover(record).to_frame()
    pairs = list(zip(frame.cause, frame.effect, strict=True))
    true, score = np.array([pair in links for pair in pairs]), frame.score.to_numpy()
    if true.all():
        return {}
    of_pair = dict(zip(pairs, score, strict=True))
    f1 = lambda found: 2 * (found & true).sum() / (found.sum() + true.sum())
    return {
        "auroc": (rankdata(score)[true].mean() - (true.sum() + 1) / 2) / (~true).sum(),
        "auprc": np.mean(rankdata(-score[true], "max") / rankdata(-score, "max")[true]),
        "f1": f1(frame.linked),
        "f1 probable": f1(frame.probability > 0.5),
        "false": (frame.linked & ~true).sum() / max(frame.linked.sum(), 1),
        "direction": np.mean(
            [of_pair[pair] > of_pair[pair[::-1]] for pair in pairs if pair in links and pair[::-1] not in links]
            or np.nan
        ),
        "seconds": time.process_time() - began,
    }


def cases(folder, pattern):
    for truth in sorted((SHARED / "data" / folder).glob(f"{pattern}/*.truth.csv")):
        case = truth.name.removesuffix(".truth.csv")
        links = set(map(tuple, pd.read_csv(truth, dtype=str).to_numpy()))
        yield {"family": truth.parent.name, "case": case}, pd.read_csv(truth.with_name(f"{case}.csv")), links


def with_peers(pattern="*"):
    ours = pd.DataFrame([name | scores(*case) for name, *case in cases("graphs", pattern)]).dropna(subset="auprc")
    peers = pd.read_csv(SHARED / "data" / "peers.csv").merge(ours[["family", "case"]])
    runs = peers.groupby(["family", "method"])
    complete = runs.size().eq(ours.groupby("family").size(), level="family")
    best = runs[["auroc", "auprc", "f1"]].mean()[complete].groupby("family").max().add_prefix("peer ")
    table = ours.groupby("family").mean(numeric_only=True).join(best)
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


def others(pattern="[lv]*"):
    print(pd.DataFrame([name | scores(*case) for name, *case in cases("more_graphs", pattern)]).round(3).to_string())


def flood(every=40):
    ((_, record, links),) = cases("more_graphs", "river_flood")
    record = record.drop(columns="datetime").interpolate(limit_direction="both")
    sets = pd.read_csv(SHARED / "data/more_graphs/river_flood/random_5.csv", dtype=str).to_numpy()[:: int(every)]
    table = pd.DataFrame([scores(record[list(names)], links) for names in sets])
    print(f"flood, {len(sets)} sets of five gauges:", table.mean().round(3).to_dict())


def main():
    warnings.simplefilter("ignore")
    with_peers()
    others()
    flood()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*sys.argv[2:])
