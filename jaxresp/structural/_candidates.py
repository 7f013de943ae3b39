"""The terms whose coefficients are weighed together, and their likelihood."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from ..fitting import ridge, shared_leverage
from ._accounts import Account, Inferred
from ._design import Design
from ._inference import Block
from ._noise import mean_variance
from ._search import Equation, Scores
from ._terms import SHAPES, Term, linear, varied, varies

# An equation's joint posterior holds about this many terms. The others enter by their score tests.
FEWEST_TERMS, MOST_TERMS = 12, 110
LONGEST_BIAS = 60


class Candidates(NamedTuple):
    """The terms of the joint posterior, in the order of the blocks. Arrays are `[term]`."""

    blocks: list[Block]
    effects: np.ndarray
    terms: list[Term]
    errors: np.ndarray  # the unit of each coefficient in its block
    means: np.ndarray
    signal: np.ndarray  # in that unit, a coefficient that would explain all of its target

    @classmethod
    def of(cls, account: Account, scores: Scores) -> "Candidates":
        if account.inferred:
            return cls._together(account.design, account.inferred)
        design = _debiased(account)
        parts = [cls._alone(account, design, equation, scores) for equation in account.equations]
        blocks, effects, terms, *arrays = zip(*parts, strict=True)
        return cls(
            [*itertools.chain(*blocks)],
            np.concatenate(effects),
            [*itertools.chain(*terms)],
            *map(np.concatenate, arrays),
        )

    @classmethod
    def _alone(cls, account: Account, design: Design, equation: Equation, scores: Scores) -> "Candidates":
        effect, allowed = equation.effect, account.knowledge.allowed(account.memory)[:, equation.effect]
        within = [linear(at, lag) for lag, at in np.argwhere(allowed)] if allowed.sum() <= MOST_TERMS else []
        best = scores.best(effect, min(FEWEST_TERMS + design.size, MOST_TERMS), np.zeros(design.size))
        # Where anything varies with the context, the bands allow that the rest may.
        functions = len(design.functions) * bool(account.knowledge.varying and account.knowledge.driven[effect])
        varying = [term for own in equation.terms for term in varied(own, functions)]
        # Where a link is curved, they allow for other curves.
        shapes = [
            (term[0]._replace(shape=shape),)
            for term in equation.terms
            if len(term) == 1 and term[0].shape and not varies(term)
            for shape in range(len(SHAPES))
        ]
        terms = [*equation.terms, *shapes, *equation.runners_up[: FEWEST_TERMS // 2], *best, *within, *varying]
        terms = list(dict.fromkeys(terms))
        (sums, means), active = equation.sums(design, terms), len(equation.terms)
        fitted = ridge(sums[:active, :active], sums[:active])
        # A term that the mode's own repeat exactly can tell nothing.
        kept = np.diag(sums) - np.einsum("at,at->t", sums[:active], fitted) > 1e-9 * np.diag(sums)
        kept[:active] = kept[-1] = True
        terms, sums, fitted = [terms[at] for at in np.flatnonzero(kept[:-1])], sums[np.ix_(kept, kept)], fitted[:, kept]
        variance, norms = equation.variance * equation.noise.rows / equation.evidence, np.sqrt(np.diag(sums) + 1e-300)
        mode, errors = np.pad(fitted[:, -1], (0, len(terms) - active)), np.sqrt(variance) / norms[:-1]
        block = Block(
            sums[:-1, :-1] / np.outer(norms[:-1], norms[:-1]),
            (sums[:-1, -1] - sums[:-1, :-1] @ mode) * errors / variance,
            mode / errors,
            equation.inflation(design, terms),
            max(equation.evidence - active, 1),
        )
        # The mean of coefficients that scatter between subjects is only as sure as their number allows.
        scatter = np.array([account.scatter.get((effect, term), 0.0) for term in equation.terms]) * mean_variance(
            design.subjects.max() + 1
        )
        block.inflation[:active] += scatter / variance / np.diag(ridge(sums[:active, :active], np.eye(active)))
        signal = np.full(len(terms), max(norms[-1] / np.sqrt(variance), 1))
        return cls([block], np.full(len(terms), effect), terms, errors, means[kept][:-1], signal)

    @classmethod
    def _together(cls, design: Design, inferred: Inferred) -> "Candidates":
        """All equations as one block, since an inferred state ties them to each other."""
        errors = np.diag(inferred.information).clip(1e-2) ** -0.5
        gram = inferred.information * np.outer(errors, errors)
        block = Block(gram, inferred.score * errors, inferred.mode / errors, inferred.inflation)
        columns = design.columns(inferred.terms)[:, design.usable.max(axis=0) > 0]
        signal = (1 / errors / columns.std(axis=1).clip(0.1)).clip(1)
        return cls([block], inferred.effects, inferred.terms, errors, columns.mean(axis=1), signal)

    def discounted(self, variance: float) -> "Candidates":
        """With a likelihood that is so many times wider."""
        root = variance**0.5
        blocks = [Block(b.gram, b.score / root, b.mode / root, b.inflation, b.rows / variance) for b in self.blocks]
        return self._replace(blocks=blocks, errors=self.errors * root, signal=self.signal / root)

    @property
    def spans(self) -> list[slice]:
        """Where each block's terms stand."""
        ends = np.cumsum([0, *(len(block.mode) for block in self.blocks)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))


def _debiased(account: Account) -> Design:
    """The design with targets that cancel the bias which a fit has because each error enters later windows.

    That is the first-order bias of Kendall (1954), `-(1 + 3a) / T` for one variable. Its sum over later rows is
    estimated from the errors themselves, so it holds for any terms.
    """
    design, usable = account.design, account.design.usable.max(axis=0)
    rows = np.flatnonzero(usable >= account.memory)
    lags = np.arange(1, int(np.clip(min(len(rows) / 3, usable.max()), 1, LONGEST_BIAS)) + 1)
    leverage, targets = shared_leverage(design.known[:, rows].T, lags), design.targets.copy()
    for equation in account.equations:
        now, before = design.windows[0][:2, equation.effect, rows]
        memory = np.clip(now @ before / (before @ before + 1e-300), -1, 1)
        weights = (leverage * (1 - lags / (len(lags) + 1)) ** (1 - abs(memory)) + 2 * memory**lags) / len(rows)
        targets[equation.effect] += np.convolve(equation.noise.tamed(equation.errors), np.append(0, weights))[
            : len(usable)
        ]
    return dataclasses.replace(design, targets=targets)
