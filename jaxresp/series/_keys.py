"""Which columns of a table tell its series apart, as runs or as variables: the one rule for long tables."""

# pandas types `frame[name]` as a Series or a DataFrame.
# pyright: reportArgumentType=false
import unicodedata

import numpy as np
import pandas as pd

from ..arguments import listed, variable_names
from ..errors import InputError
from ._clock import spelled
from ._limits import check_record_size
from ._order import at_clock_change
from ._reading import Reading, has_role

CALENDAR = ("year", "quarter", "month", "week", "day", "hour")
LEAST_ROWS = 3  # in the average series


def labels(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Each row's place among the column's labels, and those. Text that differs in spaces or accents' coding is one."""
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    tidy = lambda text: " ".join(unicodedata.normalize("NFC", text).split())
    whole = lambda cell: int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    cells = ["" if pd.isna(cell) else tidy(cell) if isinstance(cell, str) else whole(cell) for cell in levels.tolist()]
    merged, kept = pd.factorize(pd.Series(cells, dtype=object))
    return merged[codes], kept.tolist()


def groups(frame: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """Each row's combination of the keys' labels, numbered in the order of appearance."""
    group = np.zeros(len(frame), int)
    for key in keys:
        codes, levels = labels(frame[key])
        group = pd.factorize(group * len(levels) + codes)[0]
    return group


def first_rows(group: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~pd.Index(group).duplicated())


def run_columns(frame: pd.DataFrame, given: list[str], time: np.ndarray | None) -> list[str]:
    """Those that are named for subjects or trials, and hold their rows together. A column "run" may be a flag."""
    runs = list(given)
    for name in [name for role in ("subject", "run") for name in frame if has_role(name, role) and name not in given]:
        group = groups(frame, [*runs, name])
        together = np.count_nonzero(np.diff(group)) == (last := group.max(initial=0))
        repeats = time is not None and pd.Index(time).has_duplicates
        if len(frame) >= LEAST_ROWS * (last + 1) and _is_label(frame[name]) and (together or repeats):
            runs.append(name)
    return runs


def key_columns(frame: pd.DataFrame, run: np.ndarray, time: np.ndarray) -> list[str]:
    """The fewest columns that tell apart the rows of one run and time. Empty if none are needed, or none will do."""
    if pd.Index(time).is_unique:
        return []
    moment = pd.factorize(pd.factorize(time)[0] * (run.max() + 1) + run)[0]
    counted = ~at_clock_change(time)
    repeats = lambda digest: pd.Index(digest[counted]).duplicated().sum()
    if repeats(moment) <= len(frame) // 20:
        return []
    is_text = lambda name: frame[name].dtype.kind not in "iufb"
    codes = {name: labels(frame[name])[0] for name in frame if _is_label(frame[name]) and not has_role(name, *CALENDAR)}
    most = np.bincount(moment).max()
    limit = lambda name: len(frame) / LEAST_ROWS if is_text(name) else 2 * most
    codes = {name: code for name, code in codes.items() if 0 < code.max() < limit(name)}
    # A sum of random numbers, one for each label, stands for a combination, and lets a column be taken out again.
    draw = np.random.default_rng(0).integers
    digests = {name: draw(2**64, size=code.max() + 1, dtype=np.uint64)[code] for name, code in codes.items()}
    digest = sum(digests.values(), moment.astype(np.uint64))
    merit = lambda name: (not has_role(name, "attribute", "value"), is_text(name), -codes[name].max())
    keys = list(codes)
    for name in sorted(reversed(keys), key=merit):
        if repeats(digest - digests[name]) <= len(frame) // 100:
            digest = digest - digests[name]
            keys.remove(name)
    count = groups(frame, keys).max() + 1
    dense = all(map(is_text, keys)) or len(frame) > 0.25 * count * (moment.max() + 1)
    return keys if repeats(digest) <= len(frame) // 100 and len(frame) >= LEAST_ROWS * count and dense else []


def widened(
    variables: pd.DataFrame, keys: pd.DataFrame, run: np.ndarray, time: np.ndarray, reading: Reading
) -> tuple[pd.DataFrame, np.ndarray, list[str]] | None:
    """If the table is long: a variable for each series, a long row for each new one, and findings. Else None."""
    variable = groups(keys, list(keys))
    # What never changes within a series describes it: its place, its scale, its number of decimals.
    within = variables.groupby(variable * len(run) + run)
    measured = list(variables.columns[np.any(np.array(within.max()) > np.array(within.min()), axis=0)])
    valued = [name for name in measured if has_role(name, "value") and not reading.columns][:1]
    if keys.empty and (measured != valued or not valued or run.any()):
        return None
    if len(measured := valued or measured) != 1 and not (measured and any(has_role(key, "variable") for key in keys)):
        return None
    moment = run * len(time) + np.unique(time, return_inverse=True)[1]
    _, rows, row = np.unique(moment, return_index=True, return_inverse=True)
    columns = [labels(keys[key]) for key in keys]
    names = [" ".join(str(cells[codes[at]]) for codes, cells in columns).strip() for at in first_rows(variable)]
    for at in np.flatnonzero(pd.Index(row * len(names) + variable).duplicated()):
        raise InputError(f"{names[variable[at]]!r} has a second value for {spelled(time[at])} in {reading.place(at)}.")
    check_record_size(len(rows), len(names) * len(measured))
    values = np.full((len(rows), len(names), len(measured)), np.nan)
    values[row, variable] = variables[measured]
    names = [
        f"{name} {value}".strip() if measured[1:] or reading.columns else name or value
        for name in names
        for value in measured
    ]
    wide = pd.DataFrame(values.reshape(len(rows), -1), columns=variable_names(names, len(names)), copy=False)
    empty = list(wide.columns[wide.isna().all()])
    finding = f"The values are in {listed(measured)}" + f", with a variable for each {listed(keys)}" * (not keys.empty)
    return wide.drop(columns=empty), rows, [f"{finding}.", *[f"No values are given for {listed(empty)}."] * bool(empty)]


def _is_label(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or bool((column == column.round()).all())
