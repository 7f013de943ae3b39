"""Files that are written whole or not at all, and the format in which models and results are stored."""

from ._archive import load as load
from ._archive import save as save
from ._atomic import write_files as write_files
