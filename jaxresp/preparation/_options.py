"""The `adjust` argument."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import arguments
from ..arguments import Adjust
from ..errors import InputError

WORDS = {"auto": None, "yes": True, "true": True, "no": False, "false": False, "none": False}


class Steps(NamedTuple):
    """What to allow for. None leaves a step to the data, and whatever else is false turns it off."""

    trend: int | None = None  # the degree
    shifts: tuple[object, ...] | None = None  # times
    cycles: tuple[float, ...] | None = None  # periods
    evoked: bool | None = None
    levels: bool | None = None
    unit_roots: tuple[str, ...] | None = None


NOTHING = Steps(0, (), (), False, False, ())


def steps_of(adjust: Adjust) -> Steps:
    word = _word(adjust) if adjust is not None else False
    if word is None or isinstance(word, bool):
        return NOTHING if word is False else Steps()
    if isinstance(adjust, str) and all("=" in part for part in adjust.split(";")):
        pairs = (part.split("=", 1) for part in adjust.split(";"))
        adjust = {step.strip(): [item.strip() for item in value.split(",")] for step, value in pairs}
    if not isinstance(adjust, Mapping):
        raise InputError(f"adjust must be 'auto', 'none' or steps such as 'trend=2; cycles=12', not {adjust!r}.")
    for step in adjust:
        arguments.choice("A step of adjust", step, Steps._fields)
    return Steps(**{step: _setting(step, value) for step, value in adjust.items()})


def _word(value: object) -> object:
    if isinstance(value, str):
        return WORDS.get(value.strip().lower(), value)
    return bool(value) if isinstance(value, np.bool_) else value


def _setting(step: str, value: Any) -> Any:
    items = tuple(value) if np.iterable(value) and not isinstance(value, str) else (value,)
    word = _word(items[0]) if len(items) == 1 else items or False
    if word is None or word is False:
        return None if word is None and value is not None else getattr(NOTHING, step)
    if step in ("evoked", "levels"):
        if word is not True:
            raise InputError(f"adjust's {step} must be 'auto', yes or no, not {value!r}.")
        return True
    if step == "trend":
        degree = int(word) if word is True or (isinstance(word, str) and word.isdecimal()) else word
        return arguments.count("The degree of adjust's trend", degree, 0, 20)
    if word is True:
        needed = {"shifts": "times", "cycles": "periods", "unit_roots": "names"}[step]
        raise InputError(f"adjust's {step} must be 'auto', no or a list of {needed}, not {value!r}.")
    return tuple(arguments.positive("A period in adjust", item) for item in items) if step == "cycles" else items
