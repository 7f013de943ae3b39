"""What the readers share with `Series(frame)`. Unlike the rest of the package, this loads pandas."""

# ruff: noqa: F401
from ._clock import grid_of
from ._dates import from_parts, is_clock, is_date, month_number
from ._frames import from_frame
from ._limits import check_record_size, memory
from ._numbers import MISSING, MISSING_WORDS, ambiguous_mark, decimal_mark, is_ambiguous, readings
from ._reading import has_role, names_time
from ._series import table_of
from ._table import Table
