"""`ModelCheck`: the evidence for the model behind a response."""

import dataclasses

from ._response import Response


@dataclasses.dataclass(frozen=True, eq=False)
class ModelCheck:
    """How well the model predicts, and how its response compares with an estimate that needs no model.

    Attributes:
        errors: The mean square error one row ahead, as a share of the first entry's. It is Akaike's final prediction
            error, which allows for the number of terms, as a geometric mean over the variables.
        chosen: The name of the model.
        model: The response under that model.
        direct: The response by direct regression at each lag, or None where the record does not allow one.
            It may end at an earlier lag than `model`.
        agrees: Whether the two agree within their errors. If not, the analysis reports `direct`.
    """

    errors: dict[str, float]
    chosen: str
    model: Response
    direct: Response | None = None
    agrees: bool = True
