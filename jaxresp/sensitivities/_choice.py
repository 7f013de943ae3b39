"""Which estimator gives the derivatives."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..ensemble import when
from ..errors import InputError, NumericalError
from ._differences import by_differences
from ._path_kernel import by_added_noise, by_path_kernel, damped, undamped
from ._study import Estimate, Study, Wanted
from ._survey import has_tangents

ESTIMATORS = ("auto", "pathwise", "path-kernel", "added-noise", "differences")
# Differences are far more precise than added noise, so for up to this many parameters they are worth their runs.
FEW = 48
Estimator = Callable[[Study, int], Estimate]  # takes the samples

UNSOUND = {
    "pathwise": "Tangents along this system's paths grow, have heavy tails, or fade too slowly to keep in memory.",
    "path-kernel": "This system has no normal noise, or too little in the directions in which its paths part.",
    "added-noise": "Added noise makes this system's paths blow up, or does not tame its tangents.",
    "differences": "The paths blow up, or the observable is not finite, however little the parameters change.",
}


def first_sound(
    study: Study, wanted: Wanted, name: str, samples: int, enough: Array = 0.0
) -> tuple[str, Estimator, Estimate]:
    """In a plain call: the first estimator that holds, by name and as a function, and its estimate."""
    names = _candidates(study, wanted, name)
    for name in names:
        estimator = _estimator(study, wanted, name, enough)
        if estimator is not None and np.isfinite((estimate := estimator(study, samples)).value).all():
            return name, estimator, estimate
    raise NumericalError(
        UNSOUND[name] + (' Use estimator="auto".' if len(names) == 1 and name != "differences" else "")
    )


def derivatives(study: Study, wanted: Wanted, name: str, samples: int) -> Array:
    """`[output, parameter]`. Under a trace, NaN where a plain call would raise."""
    if not study.model.traced:
        return first_sound(study, wanted, name, samples)[2].value
    names = _candidates(study, wanted, name)
    if len(names) > 1:  # each that is traced must be compiled, and a damping or a noise of zero is pathwise too
        names = names[1:3] if study.model.system.noise_size else names[2:3]

    def value(name_now: str) -> Array:
        estimator = _estimator(study, wanted, name_now, 0.0, only_if_needed=name == "auto")
        assert estimator is not None
        return estimator(study, samples).value.astype(float)

    found = value(names[0])
    for other in names[1:]:
        found = when(~jnp.isfinite(found).all(), lambda other=other: value(other), found, True)
    return found


def _candidates(study: Study, wanted: Wanted, name: str) -> list[str]:
    if has_tangents(study.model):
        last = ["differences"] if len(wanted.elements) <= FEW else ["added-noise", "differences"]
        return ["pathwise", "path-kernel", *last] if name == "auto" else [name]
    if name not in ("auto", "differences"):
        raise InputError(
            f'estimator="{name}" needs a system and an observable without jumps or callbacks, and a fixed step. '
            'Use "differences".'
        )
    return ["differences"]


def _estimator(
    study: Study, wanted: Wanted, name: str, enough: Array, only_if_needed: bool = False
) -> Estimator | None:
    if name == "differences":
        return lambda study, samples: by_differences(study, wanted, samples, enough)
    if name == "added-noise":
        return lambda study, samples: by_added_noise(study, wanted, samples)
    damping = undamped(study) if name == "pathwise" else damped(study, only_if_needed=only_if_needed)
    if not (study.model.traced or damping.sound):
        return None
    return lambda study, samples: by_path_kernel(study, wanted, damping, samples)
