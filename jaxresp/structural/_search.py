"""The search for each equation's most probable terms. It finds the mode round which the posterior is then taken."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..fitting import Selection, ridge
from ._design import Design
from ._knowledge import OCCAM, Knowledge
from ._noise import ROUNDING, Noise, robust_inflation, summed
from ._terms import EVEN, LINEAR, SCREENED, SHAPES, Factor, Term, depth, lag_weight, neighbours, varies

MOST_ROUNDS = 10
# An equation has settled when its terms stay, and its variance keeps this share.
SETTLED = 0.9
# What each round adds to an equation's candidates: single factors, products of any two values, and neighbours.
SINGLES, PAIRS, NEIGHBOURS = 16, 6, 16
# Up to this many lags past the memory, every shape is screened, net of the terms in use.
FRONTIER = 2
HEAVY = 5.0  # a kurtosis
MOST_PAIRED, MOST_REFINED = 48, 8
# Errors below this share of a typical step are taken for misfit, which is worth only so many independent rows.
MISFIT, MISFIT_ROWS = 0.03, 100


class Equation(NamedTuple):
    """One variable's regression."""

    effect: int
    terms: list[Term]
    coefficients: np.ndarray  # [term]
    baseline: np.ndarray  # [known]
    errors: np.ndarray  # [row]
    noise: Noise
    evidence: float  # how many independent rows it has
    runners_up: tuple[Term, ...] = ()

    @classmethod
    def fit(cls, design: Design, effect: int, terms: list[Term], noise: Noise) -> "Equation":
        target, columns = design.targets[effect], np.vstack([design.columns(terms), design.known])
        weighted = columns * (noise.precision * noise.damping)
        gram = weighted @ columns.T
        weights = ridge(gram, weighted @ target)
        weights += ridge(gram, weighted @ (target - weights @ columns))  # the digits that normal equations lose
        errors = (target - weights @ columns) * (noise.precision > 0)
        step = (np.diff(design.windows[0][1, effect]) ** 2) @ noise.precision[1:]
        systematic = min(MISFIT**2 * step / (errors**2 @ noise.precision + 1e-300), 1) ** 2
        evidence = (noise.rows - len(design.known)) / (1 + systematic * noise.rows / MISFIT_ROWS) / design.inflation
        return cls(effect, terms, weights[: len(terms)], weights[len(terms) :], errors, noise, max(evidence, 2))

    def refit(self, design: Design, terms: list[Term] | None = None, noise: Noise | None = None) -> "Equation":
        fit = Equation.fit(design, self.effect, terms or self.terms, noise or self.noise)
        return fit._replace(runners_up=self.runners_up)

    @property
    def shocks(self) -> np.ndarray:
        """`[row]`: the tamed errors, each over its predicted size."""
        return self.noise.tamed(self.errors) * np.sqrt(self.noise.precision)

    @property
    def variance(self) -> float:
        spent = len(self.terms) + len(self.baseline)
        return float(self.shocks @ self.shocks / max(self.noise.rows - spent, 1) + ROUNDING**2)

    @property
    def has_heavy_tails(self) -> bool:
        squares = self.errors**2 * self.noise.precision
        return bool(squares @ squares * self.noise.rows > HEAVY * squares.sum() ** 2)

    def errors_on(self, design: Design) -> np.ndarray:
        """`[row]`: the errors that these same coefficients make on another design."""
        fitted = self.coefficients @ design.columns(self.terms) + self.baseline @ design.known
        return design.targets[self.effect] - fitted

    def parents(self, size: int) -> np.ndarray:
        return np.bincount([factor.variable for term in self.terms for factor in term], minlength=size) > 0

    def sums(self, design: Design, terms: list[Term]) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix of these terms and then the tamed target, and their means."""
        target = design.targets[self.effect] - self.errors + self.noise.tamed(self.errors)
        gram, known = design.sums(terms, target[None], self.noise.precision)
        gram[-1, -1] += ROUNDING**2 * self.noise.rows
        return gram, known[0]

    def inflation(self, design: Design, terms: list[Term]) -> np.ndarray:
        """The robust variance (HC3) of each term's score over the plain one. The equation's own terms come first.

        It guards against rare events that coincide, which a term can fit exactly and by chance.
        """
        active, totals, shocks = len(self.terms) + 1, np.zeros((2, len(terms))), self.shocks / self.variance**0.5
        by_subject = np.zeros((design.subjects.max() + 1, len(terms)))
        for rows in design.batches():
            columns = np.vstack([design.known[:1, rows], design.columns(terms, rows)]) * np.sqrt(
                self.noise.precision[rows]
            )
            inverse = ridge(columns[:active] @ columns[:active].T, np.eye(active), 1e-9)
            pulls = inverse @ columns[:active]
            leverage = np.einsum("tr,tr->r", pulls, columns[:active]).clip(max=0.999)
            columns[active:] -= columns[active:] @ columns[:active].T @ pulls
            columns[:active] = pulls / np.diag(inverse)[:, None]
            totals += [(shocks[rows] / (1 - leverage)) ** 2, np.ones(len(leverage))] @ columns[1:].T ** 2
            by_subject += summed((shocks[rows] * columns[1:]).T, design.subjects[rows], len(by_subject))
        return robust_inflation(totals[0], totals[1], by_subject)

    def selection(self, gram: np.ndarray, terms: list[Term], knowledge: Knowledge, *kept: Term) -> Selection:
        """The best of `terms` that is reached from this equation's own."""
        kept, own = (*kept, *knowledge.kept(self.effect)), set(self.terms)
        penalties = knowledge.penalties(self.effect, terms, self.parents(len(knowledge.node)))
        fixed = np.array([term in kept for term in terms])
        empty = Selection(gram[:-1, :-1], gram[:-1, -1], gram[-1, -1], self.evidence, fixed, penalties)
        return empty.including(np.array([term in own for term in terms])).improved()


class Scores(NamedTuple):
    """Score tests of every single factor against every equation."""

    kinds: list[tuple[int, int]]  # (shape, lag)
    z: np.ndarray  # [kind, effect, cause]
    fresh: np.ndarray  # likewise: the share of the factor's variance that the equation's terms leave; 0 if barred

    def best(self, effect: int, count: int, handicap: np.ndarray) -> list[Term]:
        """The most probable factors. `handicap[cause]` is in deviance."""
        priors = [2 * np.log(SHAPES[shape][1] * lag_weight(lag)) for shape, lag in self.kinds]
        merit = np.where(self.fresh[:, effect] > 0, self.z[:, effect] ** 2 + np.c_[priors] - handicap, -np.inf).ravel()
        order = np.argsort(-merit)[: min(count, np.isfinite(merit).sum())]
        places = zip(*np.divmod(order, len(handicap)), strict=True)
        return [(Factor(int(cause), *self.kinds[kind][::-1]),) for kind, cause in places]


def memory_of(equations: list[Equation]) -> int:
    return max(depth(term) for equation in equations for term in equation.terms)


def first_equations(design: Design, knowledge: Knowledge, memory: int) -> list[Equation]:
    usable = design.usable >= memory
    fits = [Equation.fit(design, at, knowledge.kept(at), Noise.even(usable[at])) for at in range(design.size)]
    return refitted(design, fits, memory)


def refitted(design: Design, equations: list[Equation], memory: int) -> list[Equation]:
    """With their noise modelled afresh, on the rows that have `memory` lags."""
    values = design.windows[0][1]
    activity = np.log(np.abs(np.diff(values, prepend=0)).mean(axis=0) + 0.1 * np.abs(np.diff(values)).mean() + 1e-300)
    fits = []
    for old in equations:
        errors, usable = old.errors_on(design), design.usable[old.effect] >= memory
        noise = Noise.fit(design.targets[old.effect] - errors, errors, usable, activity)
        fits.append(old.refit(design, noise=noise))
    return fits


def search(
    design: Design,
    knowledge: Knowledge,
    equations: list[Equation],
    memory: int,
    redesign: Callable[[list[Equation]], Design] | None = None,
    rounds: int = MOST_ROUNDS,
) -> tuple[Design, list[Equation]]:
    """Improve the equations until none changes. Their rows have at least `memory` lags.

    `redesign` gives the next round's design, where that depends on the equations. Returns the last design too.
    """
    moving = list(range(len(equations)))
    for _ in range(rounds):
        before, equations = equations, list(equations)
        after = improved(design, knowledge, [before[at] for at in moving], max(memory, memory_of(before)))
        for new in refitted(design, after, max(memory, memory_of(before + after))):
            equations[new.effect] = new
        if redesign:
            design = redesign(equations)
            equations = [equation.refit(design) for equation in equations]
        changed = lambda old, new: (
            set(old.terms) != set(new.terms) or not SETTLED < new.variance / old.variance < 1 / SETTLED
        )
        moving = [new.effect for old, new in zip(before, equations, strict=True) if changed(old, new)]
        if not moving:
            break
    return design, refitted(design, equations, max(memory, memory_of(equations)))


def improved(design: Design, knowledge: Knowledge, equations: list[Equation], memory: int) -> list[Equation]:
    """One round: each equation selects among its own terms and the most promising others."""
    scores, allowed, better = screen(design, knowledge, equations, memory), knowledge.allowed(design.reach), []
    for place, equation in enumerate(equations):
        effect = equation.effect
        paid = knowledge.free[effect] | equation.parents(design.size)
        singles = scores.best(place, SINGLES, -2 * np.log(knowledge.link_probability) * ~paid)
        others = _promising(design, knowledge, equation, allowed[:, effect])
        terms = list(dict.fromkeys([*knowledge.kept(effect), *equation.terms, *singles, *others]))
        selection = equation.selection(equation.sums(design, terms)[0], terms, knowledge)
        order = np.argsort(-np.abs(selection.coefficients) * selection.norms[:-1], kind="stable")
        chosen = [terms[at] for at in order if selection.chosen[at] or selection.kept[at]]
        fit = equation.refit(design, chosen)
        if equation.has_heavy_tails:  # a term must also pass by its robust variance
            places = [terms.index(term) for term in chosen]
            frail = (
                selection.deviances[places]
                < fit.inflation(design, chosen) * selection.rows * np.log(selection.price[places])
            ) & ~selection.kept[places]
            fit = (
                fit.refit(design, [term for term, out in zip(chosen, frail, strict=True) if not out])
                if frail.any()
                else fit
            )
        better.append(fit._replace(runners_up=tuple(others)))
    return better


def screen(design: Design, knowledge: Knowledge, equations: list[Equation], memory: int) -> Scores:
    """Deep lags are not made net of the terms in use, which is far cheaper and errs on the safe side."""
    near, allowed = min(memory + FRONTIER, design.reach), knowledge.allowed(design.reach)
    allowed = allowed[:, [equation.effect for equation in equations]]
    kinds = [(shape, lag) for lag in range(design.reach + 1) for shape in range(SCREENED if lag <= FRONTIER else 2)]
    kinds = [(shape, lag) for shape, lag in kinds if allowed[lag].any()]
    bases, pulls = zip(*(score_rows(design, equation) for equation in equations), strict=True)
    starts, bases, pulls = np.cumsum([0, *map(len, bases[:-1])]), np.vstack(bases), np.array(pulls)
    weights = np.array([equation.noise.precision for equation in equations])
    z, fresh, spreads = np.zeros((len(kinds), *allowed[0].shape)), np.zeros((len(kinds), *allowed[0].shape)), {}
    heavy = np.flatnonzero([equation.has_heavy_tails for equation in equations])
    surprises = np.array([eq.shocks**2 / eq.variance * eq.noise.precision for eq in equations])[heavy]
    for at, (shape, lag) in enumerate(kinds):
        block = design.block(shape, lag)
        if lag <= near and (shape != EVEN or lag <= FRONTIER):
            squares, overlaps = weights @ (block * block).T, (bases @ block.T) ** 2
            spreads[shape], pivots = squares - overlaps[starts], squares - np.add.reduceat(overlaps, starts)
        else:
            pivots = spreads[shape]
        new = allowed[lag] & (pivots > 1e-9 * weights.sum()) & ((shape == LINEAR) | (design.distinct > 2))
        fresh[at] = np.where(new, pivots / spreads[shape].clip(1e-300), 0)
        z[at] = pulls @ block.T / np.sqrt(pivots.clip(1e-300)) * (fresh[at] > 0)
        if len(heavy):  # White's variance, where it is the larger
            centred = (block - block.mean(axis=1, keepdims=True)) ** 2
            z[at, heavy] /= np.sqrt(np.maximum(surprises @ centred.T / (weights[heavy] @ centred.T + 1e-300), 1))
    return Scores(kinds, z, fresh)


def score_rows(design: Design, equation: Equation) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose products with a column give its overlap with the constant and each term, and its score."""
    weights = equation.noise.precision
    columns = np.vstack([design.known[:1], design.columns(equation.terms)])
    gram = (columns * weights) @ columns.T
    basis = np.linalg.inv(np.linalg.cholesky(gram + np.diag(1e-11 * np.diag(gram) + 1e-300))) @ columns
    errors = equation.noise.tamed(equation.errors)
    errors -= (basis @ (errors * weights)) @ basis
    return basis * weights, errors * weights * np.sqrt(equation.evidence / equation.noise.rows / equation.variance)


def _promising(design: Design, knowledge: Knowledge, equation: Equation, allowed: np.ndarray) -> list[Term]:
    """The neighbours of an equation's terms, and the products of any two values, that would gain most."""
    basis, pull = score_rows(design, equation)
    lags = max(1, min(MOST_PAIRED // design.size, depth(sum(equation.terms, ())) + 1, design.reach))
    factors = [Factor(int(at), int(lag) + 1) for lag, at in np.argwhere(allowed[1 : lags + 1])]
    match = 0
    for window in design.windows:
        values = window[[factor.lag for factor in factors], [factor.variable for factor in factors]]
        match += (values * pull) @ values.T
    best = np.unravel_index(np.argsort(-np.abs(np.triu(match)), axis=None)[:PAIRS], np.shape(match))
    pairs = [tuple(sorted([factors[one], factors[other]])) for one, other in zip(*best, strict=True)]
    terms = dict.fromkeys(
        [*pairs, *neighbours([t for t in equation.terms if not varies(t)][:MOST_REFINED], design.reach)]
    )
    terms = [term for term in terms if term not in equation.terms and all(allowed[at.lag, at.variable] for at in term)]
    terms = [term for term in terms if len(term) == 1 or min(knowledge.node[at.variable] for at in term) >= 0]
    curves = lambda term: [at.variable for at in term if at.shape != LINEAR or term.count(at) > 1]
    terms = [term for term in terms if all(design.distinct[at] > 2 for at in curves(term))]
    probes = np.vstack([basis, pull])
    overlaps, squares = np.zeros((len(terms), len(probes))), np.zeros((2, len(terms)))
    for rows in design.batches():
        columns = design.columns(terms, rows)
        overlaps += columns @ probes[:, rows].T
        squares += np.array([equation.noise.precision[rows], pull[rows] ** 2]) @ (columns * columns).T
    pivots = squares[0] - (overlaps[:, :-1] ** 2).sum(axis=1)
    merit = overlaps[:, -1] ** 2 / np.where(pivots > 1e-9 * squares[0], pivots, np.inf)
    if equation.has_heavy_tails:  # White's variance, or a product would fit one coincidence of rare events
        merit /= np.maximum(squares[1] / (squares[0] + 1e-300), 1)
    merit -= knowledge.penalties(equation.effect, terms, equation.parents(design.size))
    return [terms[at] for at in np.argsort(-merit)[:NEIGHBOURS] if merit[at] > -3 * OCCAM]
