"""The validated record and its windows."""

from ._clock import spelled as spelled
from ._lagged import Lagged as Lagged
from ._lagged import Windows as Windows
from ._lagged import windows as windows
from ._limits import check_lagged_values as check_lagged_values
from ._limits import check_response_size as check_response_size
from ._limits import longest_horizon as longest_horizon
from ._limits import most_draws as most_draws
from ._reading import Reading as Reading
from ._scaling import Scaling as Scaling
from ._screen import interpolated as interpolated
from ._screen import screen as screen
from ._screen import usable as usable
from ._series import Series as Series
from ._series import as_series as as_series
from ._windows import window_rows as window_rows
