"""Run measurements from many starts, in chunks that suit the device, and keep only their sums."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import internals, parallel
from ._checkpoint import Entry
from ._chunking import MEMORY_SHARE, MOST_LANES, Layout, chunk_on_a_cpu
from ._job import Job, chunk_of
from ._lanes import MOST_OPERATIONS
from ._measure import AbstractMeasure, Chunk, measure_along_one_path, measure_draws, measure_rounds
from ._model import Model
from ._moments import Moments
from ._sampling import PILOT, ROUNDS, Sampling, Window
from ._starts import Starts


def run(
    model: Model,
    measures: Sequence[AbstractMeasure],
    starts: Starts,
    sampling: Sampling,
    words: Any,
    *,
    label: str,
    entry: Entry | None = None,
    after_pilot: bool = False,
) -> list[Moments]:
    """Sum each measure over the same samples, on every device of every process.

    Args:
        label: For the progress bar.
        entry: Where in a checkpoint to resume from, and to keep the sums so far.
        after_pilot: Whether the model and the key are those that found the `starts`, so that a burn-in may be reused.
    """
    starts = starts._replace(first_round=starts.first_round and after_pilot)
    width, layout = _chunking(model, measures, sampling)
    if model.traced:
        totals = _run_traced(model, measures, starts, sampling, words, width, layout)
        return [total.regroup(sampling.clusters) for total in totals]
    done, totals = (0, []) if entry is None else entry.resume()
    with parallel.progress(sampling.samples, "samples", label) as advance:
        advance(totals[0].samples if totals else 0)
        job = Job(model, measures, starts, sampling, words, width, layout, advance)
        turns, span = (
            math.ceil((sampling.paths - done) / width / parallel.device_count()),
            width * parallel.device_count(),
        )
        shares = parallel.shares(math.ceil((sampling.paths - done) / width))
        work = functools.partial(job.turn, done, turns == 1)
        pending: list[Moments] = []
        with contextlib.closing(job):
            for turn, moments in enumerate(parallel.spread(work, shares), 1):
                pending = _merge(pending, moments)
                if turn % job.turns_per_exchange == 0 or turn == turns:
                    totals, pending = functools.reduce(_merge, parallel.gather(pending), totals), []
                    if entry is not None:
                        entry.record(done + turn * span, totals, finished=turn == turns)
    return [total.regroup(sampling.clusters) for total in totals]


def run_draws(model: Model, measure: AbstractMeasure, starts: Starts, words: Any, name: str, groups: int) -> Any:
    """`[draw, lag, effect, cause, half]`: the mean of one sum under each of a fit's draws, in two halves of a trial.

    All share their starts and noise, so that their differences are the fit's uncertainty and little else.
    """
    groups, count = max(groups, 2), model.system.draw_count
    window = Sampling(PILOT, PILOT, groups).window(0, PILOT)
    chunk = chunk_of(model, words, starts.from_pilot(), window, PILOT, 1, 1 if model.traced else ROUNDS)
    layout = chunk_on_a_cpu(model, groups)[1] if parallel.on_cpu() else Layout(groups, 1)

    def halves(sums: dict[str, Any]) -> Any:
        sums = measure.arranged(sums)
        total, count = (sums[part].reshape(*sums[part].shape[:-1], 2, -1).sum(axis=-1) for part in (name, "count"))
        return total / count.clip(1)[..., None, None, None, :]

    draws = np.arange(1, count + 1, dtype=np.int32)
    if model.traced:
        sums = lambda draw: measure_rounds(model, measure, layout, words, 0, layout.tiles, chunk._replace(draw=draw))
        return lax.map(lambda draw: halves(sums(draw)), draws)
    if parallel.on_cpu():
        shared = parallel.replicate((model, measure.reusable(groups), layout, words))
        call = lambda chunk: halves(jax.device_get(measure_rounds.each(*shared, 0, layout.tiles, chunk)))
        return np.stack(parallel.spread_batch(call, [chunk._replace(draw=draw) for draw in draws]))
    lanes = _lanes(model, [measure], groups, PILOT * math.ceil(count / parallel.device_count()))
    batches = np.resize(draws, (math.ceil(count / (lanes // PILOT)), lanes // PILOT))
    shared = parallel.replicate((model, measure, layout, words))
    call = lambda chunk: halves(jax.device_get(measure_draws.each(*shared, chunk)))
    return np.concatenate(parallel.spread_batch(call, [chunk._replace(draw=batch) for batch in batches]))[:count]


def run_exact(model: Model, measure: AbstractMeasure, name: str) -> Any:
    """`[draw, ...]`: one sum along one path, under a linear system's own parameters and then each draw."""
    draws = np.arange(model.system.draw_count + 1)
    if model.traced:
        return measure.arranged(measure_along_one_path(model, measure, draws))[name][..., 0]
    sums = jax.device_get(measure_along_one_path(model, measure.reusable(len(draws)), draws))
    return measure.arranged(sums)[name][..., 0].astype(float)


def _chunking(model: Model, measures: Sequence[AbstractMeasure], sampling: Sampling) -> tuple[int, Layout]:
    """The paths in one call. A CPU wants few, in its cache. An accelerator wants all that its memory holds."""
    if sampling.few:
        return sampling.groups, Layout(sampling.groups, 1)
    if parallel.on_cpu():
        return chunk_on_a_cpu(model, sampling.groups)
    paths = PILOT * math.ceil(sampling.paths / PILOT / (1 if model.traced else parallel.device_count()))
    rounds = 2 ** math.ceil(math.log2(sampling.rounds))
    lanes = _lanes(model, measures, sampling.groups, paths * rounds)
    width = min(paths, lanes // PILOT * PILOT)
    return width, Layout(sampling.groups, min(rounds, 2 ** int(math.log2(lanes // width))))


def _lanes(model: Model, measures: Sequence[AbstractMeasure], groups: int, wanted: int) -> int:
    """How many of the `wanted` paths fit in a share of an accelerator's memory, by the compiler's own figure."""
    floats, size, wanted = jnp.result_type(float), model.system.origins.shape[1], min(wanted, MOST_LANES)
    budget, starts = parallel.device_memory() // MEMORY_SHARE, ROUNDS * size * floats.itemsize
    states = jax.ShapeDtypeStruct((1, size, PILOT), floats)

    def per_path(measure: AbstractMeasure) -> int:
        def sums(states: jax.Array) -> dict[str, jax.Array]:
            chunk = Chunk(states, np.arange(PILOT, dtype=np.uint32), np.ones((1, PILOT), bool), np.int32(0))
            return measure_rounds.function(model, measure, Layout(groups, 1), np.zeros(2, np.uint32), 0, 1, chunk)

        # Even if every operation's result were kept, and under a trace every step's, there may be room.
        bound = starts + floats.itemsize * measure.copies * model.cost * (1 + model.traced * measure.steps)
        if wanted == PILOT or wanted * bound <= budget:
            return 1
        return starts + internals.compiled_bytes(sums, states, with_gradient=model.traced) // PILOT

    return max(PILOT, min(wanted, budget // max(map(per_path, measures))))


def _run_traced(
    model: Model,
    measures: Sequence[AbstractMeasure],
    starts: Starts,
    sampling: Sampling,
    words: Any,
    width: int,
    layout: Layout,
) -> list[Moments]:
    windows = [sampling.window(first, width) for first in range(0, sampling.paths, width)]
    folds = math.ceil(sampling.rounds / layout.fold)
    parts = folds * layout.tiles if folds > 1 else math.ceil(min(sampling.paths, width) * layout.tiles / width)

    @jax.jit  # traced once, for its shapes and for the loop
    def sums_of(window: Window) -> list[dict[str, jax.Array]]:
        chunk = chunk_of(model, words, starts, window, width, sampling.rounds, folds * layout.fold)
        return [measure_rounds(model, measure, layout, words, 0, parts, chunk) for measure in measures]

    def add(carry: Any, window: Window) -> Any:  # Kahan's summation, since there may be no float64
        totals, lost = carry
        terms = jax.tree.map(jnp.subtract, jax.checkpoint(sums_of)(window), lost)
        after = jax.tree.map(jnp.add, totals, terms)
        return (after, jax.tree.map(lambda after, before, term: after - before - term, after, totals, terms)), None

    def summed() -> list[dict[str, jax.Array]]:
        if len(windows) == 1:
            return sums_of(windows[0])
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(sums_of, windows[0]))
        return lax.scan(add, (zeros, zeros), jax.tree.map(lambda *each: np.stack(each), *windows))[0][0]

    # A small step's reverse mode sums each parameter's slope across the paths, which costs many forward steps.
    totals = internals.in_forward_mode(summed, 8 if model.cost <= MOST_OPERATIONS else 2)
    counts = sampling.counts(0, sampling.paths)
    return [Moments(measure.arranged(sums), counts) for measure, sums in zip(measures, totals, strict=True)]


def _merge(first: list[Moments], second: list[Moments]) -> list[Moments]:
    return [mine.merge(theirs) for mine, theirs in zip(first, second, strict=True)] if first else second
