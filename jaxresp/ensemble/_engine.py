"""Run measurements from many starts, in chunks that suit the device, and keep only their sums."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import parallel
from ._checkpoint import Entry
from ._measure import AbstractMeasure, Chunk, Layout, measure_along_one_path, measure_rounds
from ._model import Model
from ._moments import Moments
from ._sampling import ROUNDS, Sampling
from ._schedule import PILOT, starts_along
from ._starts import Starts

# Operations in one call of a kernel on a CPU: about a tenth of a second, so that Ctrl-C and the bar are prompt.
WORK_PER_CALL = 4e9
ACCELERATOR_GAIN = 500
LARGE_STATE = 64  # from here, a whole chunk would leave the cache
MOST_LANES = 2**20
CALLS_PER_EXCHANGE = 8


def run(
    model: Model,
    measures: Sequence[AbstractMeasure],
    starts: Starts,
    sampling: Sampling,
    words: Any,
    *,
    label: str,
    entry: Entry | None = None,
) -> list[Moments]:
    """Sum each measure over the same samples, on every device of every process.

    Args:
        label: For the progress bar.
        entry: Where in a checkpoint to resume from, and to keep the sums so far.
    """
    width, layout = _chunking(model, measures, sampling)
    if model.traced:
        totals = _run_traced(model, measures, starts, sampling, words, width, layout)
        return [total.regroup(sampling.clusters) for total in totals]
    done, totals = (0, []) if entry is None else entry.resume()
    with parallel.progress(sampling.samples, "samples", label) as advance:
        advance(totals[0].samples if totals else 0)
        job = _Job(model, measures, starts, sampling, words, width, layout, advance)
        turns, span = (
            math.ceil((sampling.paths - done) / width / parallel.device_count()),
            width * parallel.device_count(),
        )
        shares = parallel.shares(math.ceil((sampling.paths - done) / width))
        work = functools.partial(job.turn, done, parallel.spread if turns == 1 else map)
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
    starts, paths, groups = starts.from_pilot(), np.arange(PILOT, dtype=np.uint32), max(groups, 2)
    picks = Sampling(PILOT, starts.pool, groups).picks(paths)
    chunk, layout = (
        Chunk(starts.picked(picks), paths, picks >= 0, np.int32(0)),
        _on_a_cpu(model, groups) if parallel.on_cpu() else Layout(groups, 1),
    )

    def halves(sums: dict[str, Any]) -> Any:
        total, count = (sums[part].reshape(*sums[part].shape[:-1], 2, -1).sum(axis=-1) for part in (name, "count"))
        return total / count.clip(1)[..., None, None, None, :]

    draws = np.arange(1, model.system.draw_count + 1, dtype=np.int32)
    if model.traced:
        return lax.map(
            lambda draw: halves(measure_rounds(model, measure, layout, words, 0, 1, chunk._replace(draw=draw))), draws
        )
    shared = parallel.replicate((model, measure, layout, words))
    call = lambda chunk: halves(jax.device_get(measure_rounds.each(*shared, 0, 1, chunk)))
    return np.stack(parallel.spread_batch(call, [chunk._replace(draw=draw) for draw in draws]))


def run_exact(model: Model, measure: AbstractMeasure, name: str) -> Any:
    """`[draw, ...]`: one sum along one path, under a linear system's own parameters and then each draw."""
    sums = measure_along_one_path(model, measure, np.arange(model.system.draw_count + 1))[name][..., 0]
    return sums if model.traced else np.asarray(sums, float)


def _chunking(model: Model, measures: Sequence[AbstractMeasure], sampling: Sampling) -> tuple[int, Layout]:
    """The paths in one call. A CPU wants few, in its cache. An accelerator wants all that its memory holds."""
    if sampling.few:
        return sampling.groups, Layout(sampling.groups, 1)
    if parallel.on_cpu():
        return PILOT, _on_a_cpu(model, sampling.groups)
    numbers = model.system.origins.shape[1] * (ROUNDS + 8 * max(measure.copies for measure in measures))
    lanes = min(MOST_LANES, max(PILOT, parallel.device_memory() // (32 * numbers)))
    width = PILOT * min(
        lanes // PILOT, math.ceil(sampling.paths / PILOT / (1 if model.traced else parallel.device_count()))
    )
    fold = min(2 ** math.ceil(math.log2(sampling.rounds)), 2 ** int(math.log2(lanes // width)))
    return width, Layout(sampling.groups, fold)


def _on_a_cpu(model: Model, groups: int) -> Layout:
    return Layout(groups, 1, PILOT // groups if model.system.origins.shape[1] >= LARGE_STATE else 1)


class _Job:
    """A plain call's work: one chunk of paths on each device, turn after turn."""

    def __init__(
        self,
        model: Model,
        measures: Sequence[AbstractMeasure],
        starts: Starts,
        sampling: Sampling,
        words: Any,
        width: int,
        layout: Layout,
        advance: Callable[[int], object],
    ) -> None:
        self.model, self.measures, self.words = parallel.replicate((model, list(measures), words))
        self.starts, self.sampling, self.width, self.layout, self.advance = starts, sampling, width, layout, advance
        self.rounds = math.ceil(sampling.rounds / layout.fold)
        work = model.cost * sum(measure.copies * measure.steps for measure in measures) * width * layout.fold
        self.at_once = max(1, int(WORK_PER_CALL * (1 if parallel.on_cpu() else ACCELERATOR_GAIN) // max(work, 1)))
        apart = min(256, CALLS_PER_EXCHANGE * self.at_once // self.rounds)
        self.turns_per_exchange = max(1, apart) if jax.process_count() > 1 else 1
        self.stopped = threading.Event()

    def close(self) -> None:
        self.stopped.set()

    def turn(self, first_path: int, mapper: Any, share: range) -> list[Moments]:
        """The sums of the chunks in `share`. With `spread` as the `mapper`, the measures compile side by side."""
        paths = [first_path + np.arange(at * self.width, (at + 1) * self.width, dtype=np.uint32) for at in share]
        picks = [self.sampling.picks(own) for own in paths]
        used = [own >= 0 for own in picks]
        chunk = parallel.deal([Chunk(None, *own, np.int32(0)) for own in zip(paths, used, strict=True)])
        if self.starts.given:
            states = parallel.deal([self.starts.picked(own) for own in picks])
        else:
            schedule = self.starts.schedule(self.sampling.rounds, ROUNDS)
            states = starts_along.each(
                self.model, self.words, schedule, parallel.deal([self.starts.seeds(own) for own in paths])
            )
        chunk = chunk._replace(states=states)
        totals: list[dict[str, Any]] = [{} for _ in self.measures]
        for first in range(0, self.rounds, self.at_once):
            if self.stopped.is_set():
                break
            last = min(first + self.at_once, self.rounds)
            call = functools.partial(self._call, first, last, chunk)
            for total, results in zip(totals, mapper(call, self.measures), strict=True):
                for name, value in (item for sums in results for item in sums.items()):
                    with np.errstate(invalid="ignore"):
                        total[name] = np.add(total.get(name, 0), value, dtype=float)
            self.advance(
                jax.process_count()
                * sum(int(own[first * self.layout.fold : last * self.layout.fold].sum()) for own in used)
            )
        return [Moments(total, _counts(np.stack(used), self.sampling.groups)) for total in totals]

    def _call(self, first: int, last: int, chunk: Chunk, measure: AbstractMeasure) -> list[dict[str, Any]]:
        return parallel.collect(measure_rounds.each(self.model, measure, self.layout, self.words, first, last, chunk))


def _run_traced(
    model: Model,
    measures: Sequence[AbstractMeasure],
    starts: Starts,
    sampling: Sampling,
    words: Any,
    width: int,
    layout: Layout,
) -> list[Moments]:
    paths = np.arange(math.ceil(sampling.paths / width) * width, dtype=np.uint32).reshape(-1, width)
    rounds = math.ceil(sampling.rounds / layout.fold)
    picks = np.stack([sampling.picks(own)[: rounds * layout.fold] for own in paths])

    @jax.jit  # traced once, for its shapes and for the loop
    @jax.checkpoint
    def sums_of(paths: jax.Array, picks: jax.Array) -> list[dict[str, jax.Array]]:
        schedule = starts.schedule(sampling.rounds, len(picks))
        states = starts.picked(picks) if starts.given else starts_along(model, words, schedule, starts.seeds(paths))
        chunk = Chunk(states, paths, picks >= 0, 0)
        return [measure_rounds(model, measure, layout, words, 0, rounds, chunk) for measure in measures]

    def add(carry: Any, item: Any) -> Any:  # Kahan's summation, since there may be no float64
        totals, lost = carry
        terms = jax.tree.map(jnp.subtract, sums_of(*item), lost)
        after = jax.tree.map(jnp.add, totals, terms)
        return (after, jax.tree.map(lambda after, before, term: after - before - term, after, totals, terms)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(sums_of, paths[0], picks[0]))
    (totals, _), _ = lax.scan(add, (zeros, zeros), (paths, picks))
    return [Moments(sums, _counts(picks >= 0, sampling.groups)) for sums in totals]


def _merge(first: list[Moments], second: list[Moments]) -> list[Moments]:
    return [mine.merge(theirs) for mine, theirs in zip(first, second, strict=True)] if first else second


def _counts(used: np.ndarray, groups: int) -> np.ndarray:
    return used.reshape(-1, groups).sum(axis=0)
