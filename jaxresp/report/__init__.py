"""The page, and the tables that are saved beside it."""

from ._page import page as page
from ._spreadsheet import spreadsheet as spreadsheet
from ._words import BandedCurves as BandedCurves
from ._words import links_of as links_of
