"""A plain call's work: one chunk of paths on each device, turn after turn."""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .. import parallel
from ._chunking import Layout
from ._measure import AbstractMeasure, Chunk, measure_rounds
from ._model import Model
from ._moments import Moments
from ._sampling import PILOT, ROUNDS, Sampling, Window
from ._schedule import Seeds, starts_along
from ._starts import Starts
from ._tracing import kernel, namespace

# Operations in one call of a kernel on a CPU: about a tenth of a second, so that Ctrl-C and the bar are prompt.
WORK_PER_CALL = 4e9
ACCELERATOR_GAIN = 500
CALLS_PER_EXCHANGE = 8


class Job:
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
        reusable = [measure.reusable(layout.groups) for measure in measures]
        self.model, self.reusable, self.words = parallel.replicate((model, reusable, words))
        self.origins = starts.origins if parallel.on_cpu() else parallel.replicate(starts.origins)
        self.measures, self.starts, self.sampling, self.advance = measures, starts, sampling, advance
        self.width, self.layout, self.folds = width, layout, math.ceil(sampling.rounds / layout.fold)
        self.schedule = None if starts.given else starts.schedule(sampling.rounds, ROUNDS)
        work = model.cost * sum(measure.copies * measure.steps for measure in measures) * width * layout.fold
        self.at_once = max(1, int(WORK_PER_CALL * (1 if parallel.on_cpu() else ACCELERATOR_GAIN) // max(work, 1)))
        apart = min(256, CALLS_PER_EXCHANGE * self.at_once // self.folds)
        self.turns_per_exchange = max(1, apart) if jax.process_count() > 1 else 1
        self.stopped = threading.Event()

    def close(self) -> None:
        self.stopped.set()

    def turn(self, first_path: int, alone: bool, share: range) -> list[Moments]:
        """The sums of the chunks in `share`. A turn that is `alone` spreads its own calls over the cores."""
        firsts = [first_path + at * self.width for at in share]
        windows = [self.sampling.window(first, self.width) for first in firsts]
        chunk, (fold, tiles) = self._chunk(windows), (self.layout.fold, self.layout.tiles)
        lanes = np.max([window.lanes[::fold] for window in windows], axis=0).astype(int)
        parts = int(np.ceil(lanes * tiles / self.width).sum())
        stride = min(self.at_once * tiles, math.ceil(parts / 2) if alone and parallel.on_cpu() else parts) or 1
        spans = [(first, min(first + stride, parts)) for first in range(0, max(parts, 1), stride)]
        calls = [(span, at) for span in spans for at in range(len(self.measures))]
        counts = sum(self.sampling.counts(first, self.width) for first in firsts)
        totals: list[dict[str, Any]] = [{} for _ in self.measures]
        results = (parallel.spread if alone else map)(functools.partial(self._call, chunk), calls)
        for ((first, last), at), devices in zip(calls, results, strict=True):
            for name, value in (item for sums in devices for item in self.measures[at].arranged(sums).items()):
                with np.errstate(invalid="ignore"):
                    totals[at][name] = np.add(totals[at].get(name, 0), value, dtype=float)
            if self.stopped.is_set():
                break
            done = lambda part: jax.process_count() * int(np.sum(counts)) * part // max(parts, 1)
            self.advance((done(last) - done(first)) * (at == 0))
        return [Moments(total, np.asarray(counts)) for total in totals]

    def _chunk(self, windows: list[Window]) -> Chunk:
        """A CPU lays out a chunk in NumPy, which compiles nothing. An accelerator is sent only the windows."""
        shared = self.origins, self.starts.given
        if parallel.on_cpu():
            chunk = parallel.deal([_laid_out(*shared, window, self.width, self.sampling.rounds) for window in windows])
        else:
            chunk = _laid_out_there.each(self.origins, _Shape(self.starts.given, self.width), parallel.deal(windows))
        if (schedule := self.schedule) is None:
            return chunk
        if self.starts.first_round and len(windows) == 1 and (windows[0].first, self.width) == (0, PILOT):
            chunk, schedule = chunk._replace(states=self.starts.pilot), schedule.after_the_burn_in()
        schedule = schedule._replace(paths=np.int32(max(window.lanes[0] for window in windows)))
        return chunk._replace(states=starts_along.each(self.model, self.words, schedule, Seeds(*chunk[:2])))

    def _call(self, chunk: Chunk, call: tuple[tuple[int, int], int]) -> list[dict[str, Any]]:
        shared = self.model, self.reusable[call[1]], self.layout, self.words
        return parallel.collect(measure_rounds.each(*shared, *call[0], chunk))


def chunk_of(
    model: Model, words: Any, starts: Starts, window: Window, width: int, rounds: int, length: int = ROUNDS
) -> Chunk:
    """The first `rounds` starts of the paths in a window, in arrays of `length` rounds."""
    window = window._replace(places=window.places[:length], lanes=window.lanes[:length])
    chunk = _laid_out(starts.origins, starts.given, window, width, rounds)
    if starts.given:
        return chunk
    return chunk._replace(states=starts_along(model, words, starts.schedule(rounds, length), Seeds(*chunk[:2])))


def _laid_out(origins: Any, given: bool, window: Window, width: int, rounds: int) -> Chunk:
    """A chunk whose states are given starts, or else the seeds `[state, path]` of a burn-in."""
    xp, (picks, used), paths = namespace(origins, window), window.picks(width), window.paths(width)
    if not given:
        return Chunk(xp.asarray(origins)[paths % len(origins)].T, paths, used, np.int32(0))
    if xp is not np:
        return Chunk(xp.asarray(origins)[picks].swapaxes(1, 2), paths, used, np.int32(0))
    states = parallel.aligned_zeros((len(picks), origins.shape[1], width), origins.dtype)
    states[:rounds] = origins[picks[:rounds]].swapaxes(1, 2)
    return Chunk(states, paths, used, np.int32(0))


class _Shape(eqx.Module):
    given: bool = eqx.field(static=True)
    width: int = eqx.field(static=True)


@kernel
def _laid_out_there(origins: jax.Array, shape: _Shape, window: Window) -> Chunk:
    return _laid_out(origins, shape.given, window, shape.width, ROUNDS)
