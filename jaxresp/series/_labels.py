"""Labels for the rows of a record, such as its conditions or regimes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arguments import listed
from ..errors import InputError
from ._limits import MOST_LABELS
from ._series import Series, as_series

By = str | Sequence[object] | np.ndarray
# The name of labels that were given as an array
GIVEN = "label"


def with_labels(data: Any, by: By) -> tuple[Series, str]:
    """The record, and "auto", "month", "none" or the name of the labels that `by` means."""
    if isinstance(by, str):
        series = as_series(data)
        if by in series.names:
            others = series.select([name for name in series.names if name != by])
            return _labelled(others, by, series.values[:, series.names.index(by)]), by
        if by in series.labels:
            return _labelled(series, by, series.labels[by]), by
        if by not in ("auto", "month", "none"):
            raise InputError(
                f"by must be 'auto', 'month', 'none', labels, or a column with up to {MOST_LABELS} labels, not {by!r}. "
                f"The columns are {listed([*series.labels, *series.names])}."
            )
        return series, by
    labels = np.asarray(by, object).ravel()
    series = as_series(data)
    if series.source is not None and len(labels) == len(series):
        labels = labels[series.source]
    runs = np.unique(series.trajectory, return_inverse=True)[1]
    if len(labels) not in (len(series), runs[-1] + 1):
        raise InputError(
            f"by has {len(labels):,} labels, but needs one for each of the record's {len(series):,} rows"
            + f", or for each of its {runs[-1] + 1:,} runs" * bool(runs[-1])
            + "."
        )
    return _labelled(series, GIVEN, labels if len(labels) == len(series) else labels[runs]), GIVEN


def _labelled(series: Series, name: str, labels: np.ndarray) -> Series:
    """With these labels alone. Their column is no longer said to be left out."""
    codes, names = _coded(labels)
    used = lambda finding: getattr(finding, "code", "") == "left_out" and finding.variables == (name,)
    findings = tuple(finding for finding in series.findings if not used(finding))
    return series.replace(labels={name: np.array(names, object)[codes]}, findings=findings)


def _coded(labels: np.ndarray) -> tuple[np.ndarray, list[object]]:
    import pandas as pd

    from ._keys import labels as coded

    codes, names = coded(pd.Series(labels))
    if len(names) > MOST_LABELS:
        raise InputError(f"by has {len(names):,} different labels, and the limit is {MOST_LABELS}. Group them.")
    if "" in names:
        raise InputError(f"by has no label for row {np.argmax(codes == names.index('')) + 1:,}. Give every row one.")
    if len(names) < 2:
        raise InputError(f"by gives every row the label {names[0]!r}, so there is nothing to compare.")
    return codes, [name.item() if isinstance(name, np.generic) else name for name in names]
