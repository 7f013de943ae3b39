"""How long a search may go on before it is given up."""

import time

import numpy as np

from .. import parallel

# With what compiles before a search and the doubling that overruns, a refusal then takes under ten seconds.
SECONDS = 7.0


class Patience:
    """A stopwatch for a search whose stages double. It decides when to give up, and never what a result is."""

    def __init__(self) -> None:
        self._began = self._last = self._now()

    def runs_out(self) -> bool:
        """Whether a stage twice as long as the last one would end too late. Call it once after each."""
        now, last = self._now(), self._last
        self._last = now
        # The processor's time leaves out other programs' load, and the wall's counts many cores once.
        spent, stage = (clocks[: 1 + parallel.on_cpu()].min() for clocks in (now - self._began, now - last))
        # Time that went on compiling is no reason to stop while the stages themselves are quick.
        return bool(parallel.agreed(spent + 2 * stage > SECONDS and stage > SECONDS / 16))

    @staticmethod
    def _now() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time()])
