"""Shows the step, the loss and the speed on standard error: as a bar on a terminal, and otherwise as
lines."""

import sys
import time

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 5


class Progress:
    def __init__(self, first: int, last: int, tokens_a_step: int) -> None:
        self._last, self._tokens_a_step = last, tokens_a_step
        self._bar = tqdm(initial=first, total=last, unit="step", disable=None, leave=False, file=sys.stderr)
        self._first, self._started, self._next_line = first, time.perf_counter(), 0.0

    def show(self, step: int, loss: float) -> None:
        seconds = time.perf_counter() - self._started
        text = f"loss {loss:.4f}, {(step - self._first) * self._tokens_a_step / seconds:,.0f} tokens/s"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()
        if step == self._last or (self._bar.disable and seconds >= self._next_line):
            self._bar.write(f"step {step} of {self._last}: {text}", file=sys.stderr)
            self._next_line = seconds + SECONDS_BETWEEN_LINES

    def close(self) -> None:
        self._bar.close()
