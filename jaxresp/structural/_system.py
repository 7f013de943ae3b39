"""From the posterior to the system that it describes."""

import dataclasses
import itertools

import numpy as np

from ..dynamics import numpy_generator
from ..series import Baseline, Scaling, Series
from ..surrogates._surrogate import Record, noise_factor, sampled
from ._accounts import Account
from ._averaging import mixed
from ._flow import as_a_field, assembled
from ._model import Coefficients, StructuralModel, noise_quantiles, reduced
from ._posterior import Posterior
from ._slopes import Slopes
from ._terms import depth, is_linear, varies

# A curved term or a further lag joins the model if it is this probable, or is the best of a link that was found.
WORTH_A_TERM, WORTH_A_SHAPE = 0.4, 0.02
# The record's windows from which paths start, and the numbers that they may hold.
MOST_WINDOWS, WINDOW_VALUES = 16_128, 2_000_000
# The numbers that the draws of the coefficients may hold.
DRAWN_VALUES, FEWEST_DRAWS, MOST_DRAWS = 2**22, 60, 400


def kept_terms(account: Account, posterior: Posterior, found: np.ndarray) -> np.ndarray:
    """`[term]`: those of the model. Its linear and varying terms are kept, however weak, for the bands' sake."""
    node, terms, effects = account.knowledge.node, posterior.candidates.terms, posterior.candidates.effects
    kept, best = posterior.present > WORTH_A_TERM, {}
    for at in np.argsort(posterior.present, kind="stable").tolist():
        best |= {(node[effects[at]], node[factor.variable]): at for factor in terms[at]}
    kept[[at for pair, at in best.items() if min(pair) >= 0 and (found[pair] or pair[0] == pair[1])]] = True
    # Shapes that stand in for each other share their probability, so a pair's curved terms count together.
    curved = np.array([not (is_linear(term) or varies(term)) for term in terms])
    pairs = np.ravel_multi_index((effects, [term[0].variable for term in terms]), (len(node),) * 2)
    together = np.bincount(pairs, posterior.present * curved)[pairs]
    kept |= curved & (together > WORTH_A_TERM) & (posterior.present > WORTH_A_SHAPE)
    kept &= account.knowledge.driven[effects]
    depths = np.array([depth(term) for term in terms])
    return kept | ~curved & (depths <= depths[kept].max())


def system_of(
    series: Series, account: Account, posterior: Posterior, kept: np.ndarray, drawn: bool, key: object
) -> tuple[StructuralModel, Slopes]:
    design, candidates, driven = account.design, posterior.candidates, account.knowledge.driven
    terms = [term for term, wanted in zip(candidates.terms, kept, strict=True) if wanted]
    size, lags = design.size, max(map(depth, terms))
    count = int(np.clip(DRAWN_VALUES // (size**2 * (lags + 1)), FEWEST_DRAWS, MOST_DRAWS)) * drawn
    # Each block draws from the stream of its rank by noise, so that nothing depends on the order of the columns.
    ranks = np.argsort(
        np.argsort([account.equations[candidates.effects[span.start]].variance for span in candidates.spans])
    )
    values = posterior.draws(kept, count, [numpy_generator(key, rank) for rank in ranks.tolist()])
    mechanism, coefficients = assembled(
        candidates.effects[kept], terms, (values * driven[candidates.effects])[:, kept], design, lags
    )

    # A constant makes up for what its equation's coefficients differ by from the mode.
    mode, errors = np.concatenate([block.mode for block in candidates.blocks]) * candidates.errors, _noises(account)
    levels = (
        account.inferred.constants if account.inferred else [equation.baseline[0] for equation in account.equations]
    )
    levels = levels + ((mode - values) * candidates.means) @ np.eye(size)[candidates.effects]
    constant, context = (levels * driven + (mean := np.nanmean(errors, axis=1)))[..., None], design.context
    if (context := context if account.knowledge.varying else None) and not context.cycle:
        by_label = np.array([eq.baseline[-len(design.functions) :] for eq in account.equations]) * driven[:, None]
        constant = np.concatenate([constant, by_label + 0 * constant], axis=-1)
    # It also errs by the mean of the record's noises.
    shocks, seen = np.nan_to_num(errors - mean[:, None]), np.isfinite(errors).sum(axis=1)
    deviates = numpy_generator(key, 0, 3).standard_normal((count, size))[:, np.argsort(np.argsort(shocks.std(axis=1)))]
    constant[1:, :, 0] += deviates @ noise_factor(shocks.T / seen, 1)
    linear = mixed(account.rivals, coefficients.linear, numpy_generator(key, 0, 5))
    coefficients = coefficients._replace(linear=linear, constant=constant)
    estimate, scaling = Coefficients(*(part[0] for part in coefficients)), Scaling.of(series.values)

    rows = np.flatnonzero(design.usable.max(axis=0) >= max(lags, account.memory))
    most = min(MOST_WINDOWS if mechanism.terms else MOST_WINDOWS // 8, max(WINDOW_VALUES // (size * lags), 256))
    windows = design.windows[0][: lags + 1][..., some := sampled(rows, most)].reshape((lags + 1) * size, -1)
    slopes = Slopes.of(
        mechanism,
        coefficients,
        windows,
        design.functions[:, some],
        context.functions if context else np.zeros((0, 1)),
    )
    states = np.vstack([windows[:-size], *(np.divmod(design.positions[some], 1) if context else ())]).T.copy()
    if account.is_flow:
        mechanism = as_a_field(mechanism, estimate, windows[size:])
    else:
        paths = (np.linalg.matrix_power(1.0 * (slopes.typical[:, :size] > 0), length + 1) for length in range(size + 1))
        # A rival's draws may have one link more.
        more = (linear[1:, :, :size] != 0).any(axis=0) & (slopes.typical[:, :size] == 0)
        mechanism = dataclasses.replace(mechanism, chain=len([*itertools.takewhile(np.any, paths)]) + int(more.any()))
    inputs = tuple(itertools.compress(series.names, ~driven))
    baseline = Baseline.of(series, scaling) if context or series.baseline is not None else None
    model = StructuralModel(
        record=Record(states, scaling, series.names, series.dt, series.unit, inputs, len(rows), baseline),
        parameters=estimate,
        draws=Coefficients(*(part[1:] for part in coefficients)) if drawn else None,
        mechanism=mechanism,
        mixing=noise_factor(shocks.T / (np.linalg.norm(shocks, axis=1) + 1e-300), 1),
        quantiles=np.array([noise_quantiles(own[~np.isnan(own)]) for own in errors]),
        slopes=reduced(slopes.best, account.is_flow)[1],
        context=context,
    )
    return model, slopes


def _noises(account: Account) -> np.ndarray:
    """`[variable, row]`: a sample of the noises, with NaN for none. All of an input is noise."""
    design, now = account.design, account.design.windows[0][0]
    errors = np.array([equation.errors for equation in account.equations])
    if account.inferred:  # the errors of a prediction then hold more than the noise
        values, axes = np.linalg.eigh(account.inferred.covariance)
        normal = np.random.default_rng(0).standard_normal(errors.shape)[np.argsort(np.argsort(errors.var(axis=1)))]
        errors = axes * np.sqrt(values.clip(0)) @ axes.T @ (normal - normal.mean(axis=1, keepdims=True))
    elif account.loadings.size:
        errors += now - design.targets
    errors = np.where(account.knowledge.driven[:, None], errors, now)
    return np.where([equation.noise.precision > 0 for equation in account.equations], errors, np.nan)
