"""Independent runs of one experiment as one result."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ._response import Response


def merge(runs: Sequence[Response]) -> Response:
    first = runs[0]
    if any(not isinstance(run, Response) or run.keys is None for run in runs):
        raise InputError("Only sampled results of plain calls of jaxresp.response can be merged.")
    if len({(run.source, run.effects, run.causes, run.quantity, run.curve.shape) for run in runs}) > 1:
        raise InputError("These responses come from different systems or settings, so they cannot be merged.")
    keys = np.concatenate([run.keys for run in runs])
    if len(np.unique(keys, axis=0)) < len(keys):
        raise InputError("Two of these runs have the same key, so they repeat each other's samples. Give each its own.")
    samples = sum(run.samples for run in runs)
    groups = max(len(run.scatter) for run in runs)

    checked = [run for run in runs if run.step_error is not None]

    def mean(part: Any) -> Any:
        return None if part(first) is None else sum(run.samples / samples * part(run) for run in runs)

    return dataclasses.replace(
        first,
        curve=mean(lambda run: run.curve),
        # Group by group, since runs from the same given starts share the errors of those starts.
        scatter=mean(lambda run: np.pad(run.scatter, [(0, groups - len(run.scatter)), (0, 0), (0, 0), (0, 0)])),
        draws=mean(lambda run: run.draws),
        step_error=sum(run.samples * run.step_error for run in checked) / sum(run.samples for run in checked)
        if checked
        else None,
        mean_square=mean(lambda run: run.mean_square),
        kick=mean(lambda run: run.kick),
        choice=np.max([run.choice for run in runs], axis=0),
        keys=keys,
        samples=samples,
        findings=(),
    )
