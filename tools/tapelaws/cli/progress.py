"""Runs the laws of `check` or `certify`, here or on workers, with a progress bar."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import TextIO

from tqdm import tqdm

from tapelaws.backends.opening import Address
from tapelaws.checking.examining import Plan
from tapelaws.checking.graded import GradedLaw
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.runner import run_law
from tapelaws.checking.workers import Workers, subject_at

CASES_A_REFRESH = 10


class LawsInProgress:
    def __init__(
        self,
        names: Sequence[str],
        law_named: Callable[[str], GradedLaw],
        address: Address,
        plan: Plan,
        pool: Workers,
    ) -> None:
        """Workers start at once. A law cannot travel to them, so they find it with `law_named`."""
        self._laws, self._address, self._plan = [law_named(name) for name in names], address, plan
        self._remote = {
            name: pool.submit(_on_a_worker, law_named, name, address, _only_for(name, plan))
            for name in names
            if pool.are_remote
        }

    def report(self, line_for: Callable[[Outcome], str | None], output: TextIO) -> None:
        """Prints a line for each outcome, in the order of the laws."""
        subject = subject_at(self._address)
        cases = count(1)
        with tqdm(self._laws, unit="law", disable=None, leave=False, file=sys.stderr) as bar:

            def on_draw() -> None:
                if (drawn := next(cases)) % CASES_A_REFRESH == 0:
                    bar.set_postfix(cases=drawn)

            for law in bar:
                bar.set_description(law.id)
                outcome = (
                    self._remote[law.id]() if self._remote else run_law(law, subject, self._plan, on_draw)
                )
                if line := line_for(outcome):
                    bar.write(line, file=output)
                    output.flush()


def _only_for(name: str, plan: Plan) -> Plan:
    return replace(plan, corpus={name: plan.corpus.get(name, ())})


def _on_a_worker(law_named: Callable[[str], GradedLaw], name: str, address: Address, plan: Plan) -> Outcome:
    subject = subject_at(address)  # It loads the user's files, and so comes first.
    return run_law(law_named(name), subject, plan)
