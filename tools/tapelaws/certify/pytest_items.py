"""The tests that the pytest plugin adds."""

import pickle
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tapelaws.backends import BUILT_IN, is_ours, load
from tapelaws.backends.importing import load_extensions
from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import chosen, law_of_certify
from tapelaws.certify.certificate import Certificate, with_waivers
from tapelaws.certify.reports import REPORTS
from tapelaws.certify.reports.documents import law_test
from tapelaws.certify.waivers import read_waivers
from tapelaws.checking.examining import Plan
from tapelaws.checking.given import as_test
from tapelaws.checking.graded import LEVELS
from tapelaws.checking.junit import TestCase
from tapelaws.checking.outcomes import Outcome
from tapelaws.checking.runner import run_law
from tapelaws.checking.subject import Subject
from tapelaws.formats.files import remove, require_distinct, require_writable, write_atomically
from tapelaws.laws import select
from tapelaws.model.refusals import InvalidArgument, Refusal, Unavailable, no_such, our_own_code


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        options, self._begun, self._last_words = config.option, set[str](), ""
        try:
            load_extensions(options.tapelaws_load)
            for name in options.tapelaws_check:
                if not is_ours(name):
                    raise InvalidArgument(no_such("backend of ours", name, BUILT_IN))
            self.checked = {name: load(name) for name in options.tapelaws_check}
            self.certifying = (
                Session(config) if options.tapelaws_backend or options.tapelaws_command else None
            )
        except Refusal as error:
            raise pytest.UsageError(f"tapelaws: {error}") from None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Before any other plugin looks at the items, so that `-k` and the rest apply to these too."""
        items += session.genitems(Laws.from_parent(session, name="tapelaws", nodeid="tapelaws"))
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under xdist, a worker hands over what its laws have found."""
        if self.certifying and (found := getattr(node, "workeroutput", {}).get("tapelaws")):
            self.certifying.outcomes |= pickle.loads(found)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        collector, _, name = report.nodeid.partition("::")
        if collector == "tapelaws" and report.when != "teardown" and not report.skipped:
            self._begun.add(name)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.certifying:
            return
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["tapelaws"] = pickle.dumps(self.certifying.outcomes)
            return
        try:
            with our_own_code():
                self._conclude(session, self.certifying)
        except Refusal as error:
            self._last_words, session.exitstatus = str(error), 2

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._last_words:
            terminalreporter.write_line(f"tapelaws: {self._last_words}", red=True)

    def _conclude(self, session: pytest.Session, certifying: "Session") -> None:
        """A report must not pass where the run fails, nor the run where a report would fail."""
        lost = [law.id for law in chosen() if law.id in self._begun - certifying.outcomes.keys()]
        if lost or not certifying.outcomes:
            if certifying.reports and not session.config.option.collectonly:
                why = f"there is no result of {', '.join(lost)}" if lost else "no law has run"
                self._last_words = f"no report was written, since {why}"
                for path in (path for path, _ in certifying.reports if path.is_file()):
                    remove(path)  # Or it would be taken for this run's.
        elif certifying.reports or session.exitstatus == pytest.ExitCode.OK:
            objections = certifying.conclude()
            if objections and session.exitstatus == pytest.ExitCode.OK:
                self._last_words, session.exitstatus = "; ".join(objections), pytest.ExitCode.TESTS_FAILED


class Session:
    def __init__(self, config: pytest.Config) -> None:
        options, stack = config.option, ExitStack()
        config.add_cleanup(stack.close)
        if options.tapelaws_require not in LEVELS:
            raise InvalidArgument(no_such("level", options.tapelaws_require, LEVELS))
        if options.tapelaws_timeout is not None and not options.tapelaws_timeout > 0:
            raise InvalidArgument("--tapelaws-timeout must be above 0")
        if not 0 < options.tapelaws_scale <= 10**6:
            raise InvalidArgument("--tapelaws-scale must be above 0 and at most a million")
        # A test may change the folder.
        paths = {name: getattr(options, f"tapelaws_{name}") for name in REPORTS}
        given = {name: Path(path).absolute() for name, path in paths.items() if path}
        waiver_file = {"waivers": Path(options.tapelaws_waivers)} if options.tapelaws_waivers else {}
        require_distinct({f"--tapelaws-{name}": path for name, path in (given | waiver_file).items()})
        for path in given.values():
            require_writable(path)
        self.reports = [(path, REPORTS[name]) for name, path in given.items()]
        self._waivers = read_waivers(Path(options.tapelaws_waivers)) if options.tapelaws_waivers else []
        how = (options.tapelaws_timeout, options.tapelaws_in_process, tuple(options.tapelaws_load))
        self._address = Address(options.tapelaws_backend, options.tapelaws_command, *how)
        self._subject = Subject(stack.enter_context(self._address.opened()), options.tapelaws_dtype)
        if not any(law.supported_families(self._subject) for law in chosen() if law.kind):
            raise InvalidArgument("the backend supports none of the laws, so nothing would be checked")
        self._folder = Path(options.tapelaws_failures).absolute()
        plan = Plan(
            options.tapelaws_seed, options.tapelaws_require, options.tapelaws_scale, options.tapelaws_size
        )
        self.plan = with_waivers(plan, self._waivers)
        self.outcomes: dict[str, Outcome] = {}

    def _outcome(self, law: str) -> Outcome:
        if law not in self.outcomes:
            self.outcomes[law] = run_law(law_of_certify(law), self._subject, self.plan)
        return self.outcomes[law]

    def _certificate(self) -> Certificate:
        return Certificate(self._subject, self._address, self._folder, self.plan, self._waivers)

    def conclude(self) -> list[str]:
        """Writes the reports of the laws that have run, and gives the objections if no test shows one."""
        certificate = self._certificate()
        for law in chosen():
            if law.id in self.outcomes:
                certificate.take(self.outcomes[law.id])
        if self.reports:
            certificate.probe()
        certificate.conclude()
        for path, render in self.reports:
            write_atomically(path, render(certificate))
        tests = (law_test(certificate, outcome) for outcome in certificate.outcomes)
        return [] if certificate.faults or any(test.failure for test in tests) else certificate.objections()

    def test(self, law: str, selected: set[str]) -> TestCase:
        """A fault that is blamed on another law fails this test too, unless that law's own test shows it."""
        outcome, certificate = self._outcome(law), self._certificate()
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


class Laws(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        plugin: Plugin = self.config.pluginmanager.getplugin("tapelaws-items")
        for name, backend in plugin.checked.items():
            for law in select():
                yield pytest.Function.from_parent(
                    self, name=f"{law.id}[{name}]", callobj=as_test(law, backend)
                )
        if plugin.certifying:
            yield from (LawItem.from_parent(self, name=law.id) for law in chosen())


class LawItem(pytest.Item):
    def runtest(self) -> None:
        session: Session = self.config.pluginmanager.getplugin("tapelaws-items").certifying
        selected = {item.name for item in self.session.items if isinstance(item, LawItem)}
        try:
            with our_own_code():
                test = session.test(self.name, selected)
        except Unavailable as error:
            pytest.exit(f"tapelaws: {error}", returncode=2)
        # As properties of the test, they would break the schema of pytest's own JUnit report.
        self.add_report_section("call", "stdout", f"{test.counts_as_text()} seed={session.plan.seed}\n")
        if test.failure:
            pytest.fail(test.failure, pytrace=False)
        if test.skipped:
            (pytest.xfail if test.skipped.startswith("waived") else pytest.skip)(test.skipped)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
