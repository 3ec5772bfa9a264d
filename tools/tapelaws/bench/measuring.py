"""Runs workloads on a lineup: checks the results, measures the memory, and then times the implementations in
turns."""

import os
import platform
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.metadata import version
from typing import Any

from tapelaws.backends.opening import Address
from tapelaws.bench import catalogue
from tapelaws.bench.contender import Contender
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.lineup import Lineup
from tapelaws.bench.report import Outcome, Report, Row, Status
from tapelaws.bench.workloads import Results, TorchModule, Workload, agree
from tapelaws.model.machine import processor
from tapelaws.model.refusals import Refusal, Unsupported

# Under a name of its own, since `cpu` may also be a peer, whose worker is then busy.
JUDGE = Entrant("judge", address=Address("cpu"))


class Attempt:
    """One implementation on one workload, in a fresh process. Its first error ends it, and becomes its
    outcome."""

    def __init__(self, contender: Contender, workload: Workload, sessions: ExitStack) -> None:
        self._contender, self.outcome, self.results = contender, Outcome(), Results()
        sessions.enter_context(contender.session())
        self.ask("open")
        if prepared := self.ask("prepare", workload):
            self.results, self.outcome.first_call_seconds = prepared

    def ask(self, method: str, *arguments: object) -> Any:
        try:
            return self._contender.ask(method, *arguments) if self.outcome.timed else None
        except Refusal as error:
            self.end("left_out" if isinstance(error, Unsupported) else "failed", str(error))
            return None

    def end(self, status: Status, why: str) -> None:
        self.outcome = Outcome(status, why)


def take_turns(attempts: Sequence[Attempt], rounds: int) -> None:
    for attempt in attempts:
        attempt.outcome.peak_bytes = attempt.ask("peak_bytes")
        attempt.ask("warm_up")
    for number in range(rounds):
        first = number % len(attempts)
        for attempt in (*attempts[first:], *attempts[:first]):
            if (seconds := attempt.ask("turn")) is not None:
                attempt.outcome.seconds.append(seconds)


class Bench:
    def __init__(self, lineup: Lineup, workers: ExitStack) -> None:
        """Refuses a backend that cannot be opened. A peer that cannot is only noted."""
        self._lineup, self._workers, self._contenders = lineup, workers, dict[Entrant, Contender]()
        versions = {
            "python": platform.python_version(),
            **{name: version(name) for name in ("tapelaws", "numpy")},
        }
        hardware = {"processor": processor(), "cores": str(os.cpu_count()), "system": platform.platform()}
        self.report = Report(lineup.backend.name, lineup.conditions, hardware, versions)
        self._greet(lineup.backend)
        self._own = self._contenders.pop(lineup.backend)  # So that a backend can be its own peer.
        for peer in lineup.peers:
            try:
                self._greet(peer)
            except Refusal as error:
                self.report.absent[peer.name] = str(error)

    def measure(self, workload: Workload, rounds: int) -> Row:
        with ExitStack() as sessions:
            own = Attempt(self._own, workload, sessions)
            if not own.outcome.timed:
                return Row(workload.name, workload.about, own.outcome)
            peers = {
                peer.name: Attempt(self._contender(peer), workload, sessions)
                for peer in self._lineup.peers
                if peer.name not in self.report.absent
            }
            strict = None
            if workload.also_strict and self._lineup.strict:
                strict = Attempt(self._contender(self._lineup.strict), workload, sessions)
            agreeing = self._check(workload, own, peers)
            if own.outcome.timed:
                if strict and strict.outcome.timed and not agree(strict.results, own.results):
                    strict.end("wrong", "its results differ from those of the fast profile")
                take_turns([own, *filter(None, [strict]), *peers.values()], rounds)
        if not own.outcome.timed:
            return Row(workload.name, workload.about, own.outcome)
        outcomes = {name: peer.outcome for name, peer in peers.items()}
        return Row(
            workload.name, workload.about, own.outcome, strict.outcome if strict else None, outcomes, agreeing
        )

    def _check(self, workload: Workload, own: Attempt, peers: dict[str, Attempt]) -> list[str]:
        """Ends the attempts whose results are wrong, and names those that agree with the backend."""
        answers = {name: peer.results for name, peer in peers.items() if peer.outcome.timed}
        verdicts = {name: agree(own.results, results) for name, results in answers.items()}
        # A user's own peer may be the wrong one, so the engine has the last word on a backend.
        if not verdicts or (self._lineup.backend.address and not any(verdicts.values())):
            verdicts |= self._check_without_peers(workload, own)
        agreeing = [name for name in verdicts if verdicts[name]]
        if not agreeing:
            own.end("wrong", f"its results differ from those of {', '.join(verdicts)}")
        for name in answers.keys() - agreeing:
            peers[name].end("wrong", f"its results differ from those of {', '.join(agreeing)}")
        return agreeing

    def _check_without_peers(self, workload: Workload, own: Attempt) -> dict[str, bool]:
        """The engine checks other backends. The reference checks the engine, at a size that it can manage."""

        def results(entrant: Entrant, workload: Workload) -> Results:
            with ExitStack() as sessions:
                return Attempt(self._contender(entrant), workload, sessions).results

        if isinstance(workload, TorchModule):  # PyTorch is there, or it could not have run.
            return {"torch": agree(own.results, results(Entrant("torch"), workload))}
        if self._lineup.backend.address:
            return {"cpu": agree(own.results, results(JUDGE, workload))}
        tiny = catalogue.workloads("tiny")[workload.name]
        return {"reference": agree(results(self._lineup.backend, tiny), results(Entrant("reference"), tiny))}

    def _greet(self, entrant: Entrant) -> None:
        contender = self._contender(entrant)
        with contender.session():
            versions, hardware = contender.ask("open")
        self.report.versions.update(versions)
        self.report.hardware.update(hardware)

    def _contender(self, entrant: Entrant) -> Contender:
        if entrant not in self._contenders:
            contender = Contender(entrant, self._lineup.conditions.threads)
            self._contenders[entrant] = self._workers.enter_context(closing(contender))
        return self._contenders[entrant]
