"""Tables that a spreadsheet opens as data."""

import io
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")


def spreadsheet(frame: "pd.DataFrame") -> bytes:
    """CSV in UTF-8. A name that would run as a formula gets the apostrophe that marks it as text."""
    import pyarrow
    import pyarrow.csv

    columns, quoted = {}, False
    for label, column in frame.items():
        if column.dtype.kind in "ObM":
            codes, levels = column.factorize()
            levels = levels.astype(str) if column.dtype.kind == "M" else levels
            texts = [f"'{level}" if FORMULA.match(str(level)) else str(level) for level in levels]
            quoted |= any(re.search(r'[,;"\t\r\n]', text) for text in texts)
            column = pyarrow.array(texts, pyarrow.string()).take(pyarrow.array(codes, mask=codes < 0))
        columns[label] = pyarrow.array(column, from_pandas=True)
    file = io.BytesIO()
    file.write(f"{','.join(columns)}\n".encode())
    # Arrow writes floats ten times as fast as pandas does.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    pyarrow.csv.write_csv(pyarrow.table(columns), file, options)
    return file.getvalue()
