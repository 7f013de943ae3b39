"""Bayesian model averaging over accounts that the record can hardly tell apart."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ._accounts import Rival

# A hidden driver in accounts with this share of the posterior confounds its pair.
PLAUSIBLE = 0.1
# No account is exactly right, and the search finds only some, so their evidence is tempered (Grunwald 2012).
TEMPERATURE = 1.4


def _weights(rivals: Sequence[Rival]) -> np.ndarray:
    return softmax([-rival.cost / 2 / TEMPERATURE for rival in rivals])


def absence(rivals: Sequence[Rival], size: int) -> np.ndarray:
    """`[effect, cause]`: the probability of the accounts that lack a link which the chosen one has."""
    linked = np.zeros((len(rivals), size, size), bool)
    for own, rival in zip(linked, rivals, strict=True):
        own[*rival.places[1:]] = True
    return np.tensordot(_weights(rivals), linked[0] & ~linked, 1) if rivals else np.zeros((size, size))


def confounded(rivals: Sequence[Rival], size: int) -> np.ndarray:
    pairs = [np.outer(rival.confounded, rival.confounded) for rival in rivals]
    return np.tensordot(_weights(rivals), pairs, 1) > PLAUSIBLE if rivals else np.zeros((size, size), bool)


def mixed(rivals: Sequence[Rival], linear: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`linear[1 + draw, effect, lag * variable]`, with each rival's share of the draws taken from that rival."""
    if not rivals:
        return linear
    linear, (count, size, width) = linear.copy(), linear.shape
    marks = generator.permutation(np.arange(0.5, count - 1)) / max(count - 1, 1)
    for at, rival in enumerate(rivals[1:], 1):
        draws = 1 + np.flatnonzero(np.searchsorted(_weights(rivals).cumsum(), marks) == at)
        values = generator.multivariate_normal(rival.means, rival.covariance, len(draws), check_valid="ignore")
        # Curved terms stay, so only what the linear accounts differ by is added.
        linear[draws] = linear[0]
        for (lag, effect, cause), added in (rival.places, values), (rivals[0].places, -rivals[0].means):
            inside = (place := lag * size + cause) < width
            linear[draws[:, None], effect[inside], place[inside]] += added[..., inside]
    return linear
