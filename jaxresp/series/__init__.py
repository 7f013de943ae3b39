"""The validated record and its windows."""

from ._clock import spelled as spelled
from ._limits import check_response_size as check_response_size
from ._limits import longest_horizon as longest_horizon
from ._reading import Reading as Reading
from ._scaling import Scaling as Scaling
from ._screen import screen as screen
from ._screen import usable as usable
from ._series import Series as Series
from ._series import as_series as as_series
from ._windows import Windows as Windows
from ._windows import window_rows as window_rows
from ._windows import windows as windows
