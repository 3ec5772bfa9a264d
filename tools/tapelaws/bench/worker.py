"""The process of one implementation. It imports its library once, and forks a fresh process for each
workload."""

import gc
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from statistics import median
from time import perf_counter

from tapelaws.backends.foreign import described
from tapelaws.bench import machine, memory
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.implementations.base import Implementation
from tapelaws.bench.workloads import Results, Workload
from tapelaws.model.refusals import BackendFault, Refusal, Unavailable, Unsupported

TURN_SECONDS = 0.02
LONG_CALL_SECONDS = 0.1
MOST_RETAKES = 16
MOST_FAULTS_A_SECOND = 5000
LONGEST_REASON = 300


@dataclass(frozen=True)
class Ended:
    status: int


class Session:
    """Its methods are what the command may ask for, in this order."""

    def __init__(self, entrant: Entrant) -> None:
        self._entrant, self.implementation = entrant, Implementation()

    def open(self) -> tuple[dict[str, str], dict[str, str]]:
        self.implementation = self._entrant.open()
        return self.implementation.versions(), self.implementation.hardware()

    def prepare(self, workload: Workload) -> tuple[Results, float]:
        workload.import_ahead()
        self._held_before = memory.held_bytes()
        self._trial = self.implementation.trial(workload)
        return self._trial.first_calls(workload)

    def peak_bytes(self) -> int | None:
        """What the workload holds at the height of a call, its inputs included."""
        address = self._entrant.address
        if self._held_before is None or self._entrant.on_gpu or (address and address.command):
            return None
        peak = memory.peak_bytes(self._trial.seconds)
        return None if peak is None else max(peak - self._held_before, 0)

    def warm_up(self) -> None:
        memory.keep_freed_memory()
        gc.freeze()  # Or a collection would now and then walk all that a compiler has left behind.
        self._retakes = MOST_RETAKES
        self.turn()

    def turn(self) -> float:
        """The median seconds of a call. The first of several finds cold caches and sleeping threads."""
        while True:
            faults, seconds = memory.page_faults(), self._calls()
            # A heap grows by fits until its freed blocks suffice, and new pages can outweigh the work.
            faults_a_second = (memory.page_faults() - faults) / max(sum(seconds), TURN_SECONDS)
            if faults_a_second < MOST_FAULTS_A_SECOND or not self._retakes:
                return median(seconds[1:] or seconds)
            self._retakes -= 1

    def _calls(self) -> list[float]:
        end, seconds = perf_counter() + TURN_SECONDS, [self._trial.seconds()]
        while perf_counter() < end or (len(seconds) == 1 and seconds[0] < LONG_CALL_SECONDS):
            seconds.append(self._trial.seconds())
        return seconds


def serve(connection: Connection) -> None:
    entrant, cores = connection.recv()
    if cores:
        machine.confine_to(cores)
    entrant.import_ahead()
    gc.freeze()
    while connection.recv() == "begin":
        if (child := os.fork()) == 0:
            try:
                _answer(connection, Session(entrant))
            finally:
                with suppress(OSError):
                    sys.stdout.flush()
                os._exit(0)
        connection.send(Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


def _answer(connection: Connection, session: Session) -> None:
    while (request := connection.recv()) != "end":
        method, *arguments = request
        try:
            connection.send(getattr(session, method)(*arguments))
        except (Exception, SystemExit) as error:
            connection.send(_as_error(error))
    session.implementation.close()


def _as_error(error: BaseException) -> Refusal:
    """On one line, and of a class that the command can unpickle without the library."""
    if isinstance(error, ModuleNotFoundError):
        return Unavailable(f"{error.name} is not installed")
    reason = " ".join(described(error).split())[:LONGEST_REASON]
    return Unsupported(reason) if isinstance(error, Unsupported) else BackendFault(reason)
