"""The tests that the pytest plugin adds."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import LAWS, law_of_certify
from tapelaws.certify.certificate import Certificate, with_waivers
from tapelaws.certify.reports.documents import law_test
from tapelaws.certify.waivers import read_waivers
from tapelaws.checking.examining import Plan
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.junit import TestCase
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.model.refusals import InvalidArgument, Refusal, Unavailable, no_such, our_own_code


class Session:
    def __init__(self, config: pytest.Config) -> None:
        options, stack = config.option, ExitStack()
        config.add_cleanup(stack.close)
        try:
            if options.tapelaws_require not in LEVELS:
                raise InvalidArgument(no_such("level", options.tapelaws_require, LEVELS))
            if options.tapelaws_timeout is not None and not options.tapelaws_timeout > 0:
                raise InvalidArgument("--tapelaws-timeout must be above 0")
            self._waivers = read_waivers(Path(options.tapelaws_waivers)) if options.tapelaws_waivers else []
            self._address = Address(
                options.tapelaws_backend,
                options.tapelaws_command,
                options.tapelaws_timeout,
                options.tapelaws_in_process,
            )
            self._subject = Subject(stack.enter_context(self._address.opened()))
            if not any(law.supported_families(self._subject) for law in LAWS):
                raise InvalidArgument("the backend supports none of the laws, so nothing would be checked")
        except Refusal as refusal:
            raise pytest.UsageError(f"tapelaws: {refusal}") from None
        self._folder = Path(options.tapelaws_failures).absolute()
        self.plan = with_waivers(Plan(options.tapelaws_seed, options.tapelaws_require), self._waivers)
        self._outcome = cache(self._run)

    def _run(self, law: str) -> Outcome:
        return run_law(law_of_certify(law), self._subject, self.plan)

    def test(self, law: str, selected: set[str]) -> TestCase:
        """A fault that is blamed on another law fails this test too, unless that law's own test shows it."""
        outcome = self._outcome(law)
        certificate = Certificate(self._subject, self._address, self._folder, self.plan, self._waivers)
        certificate.take(outcome)
        others = {finding.law for finding in outcome.findings} & selected - {law}
        certificate.outcomes += map(self._outcome, sorted(others))
        certificate.conclude()
        test = law_test(certificate, outcome)
        unshown = [
            fault.text
            for fault in certificate.faults
            if law in fault.finding.laws
            and not any(one.law == one.met_in for one in fault.finding.sightings)
            and fault.finding.law != law
        ]
        texts = [*filter(None, [test.failure]), *unshown]
        return replace(test, failure="\n\n".join(texts), skipped=None) if texts else test

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Before any other plugin looks at the items, so that `-k` and the rest apply to these too."""
        laws = Laws.from_parent(session, name="tapelaws", nodeid="tapelaws")
        items += session.genitems(laws)
        return (yield)


class Laws(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        return (LawItem.from_parent(self, name=law.id) for law in LAWS)


class LawItem(pytest.Item):
    def runtest(self) -> None:
        session: Session = self.config.pluginmanager.getplugin("tapelaws-session")
        selected = {item.name for item in self.session.items if isinstance(item, LawItem)}
        try:
            with our_own_code():
                test = session.test(self.name, selected)
        except Unavailable as error:
            pytest.exit(f"tapelaws: {error}", returncode=2)
        self.user_properties += [*test.counts.items(), ("seed", session.plan.seed)]
        if test.failure:
            pytest.fail(test.failure, pytrace=False)
        if test.skipped:
            (pytest.xfail if test.skipped.startswith("waived") else pytest.skip)(test.skipped)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
