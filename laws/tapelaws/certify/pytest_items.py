"""The tests that the pytest plugin adds."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tapelaws.backends.opening import Address
from tapelaws.certify.catalogue import LAWS, CertifiedLaw
from tapelaws.certify.certificate import Certificate
from tapelaws.certify.failures import Reporter
from tapelaws.certify.judging import LEVELS
from tapelaws.certify.reports.documents import law_test
from tapelaws.certify.running import Plan, supported_scenes
from tapelaws.certify.subject import Subject
from tapelaws.certify.waivers import read_waivers
from tapelaws.model.refusals import InvalidArgument, Refusal, no_such


class Session:
    def __init__(self, config: pytest.Config) -> None:
        options, stack = config.option, ExitStack()
        config.add_cleanup(stack.close)
        try:
            if options.tapelaws_require not in LEVELS:
                raise InvalidArgument(no_such("level", options.tapelaws_require, LEVELS))
            waivers = read_waivers(Path(options.tapelaws_waivers)) if options.tapelaws_waivers else []
            address = Address(options.tapelaws_backend, options.tapelaws_command)
            subject = Subject(stack.enter_context(address.opened()))
            if not any(supported_scenes(law, subject) for law in LAWS):
                raise InvalidArgument("the backend supports none of the laws, so nothing would be checked")
        except Refusal as refusal:
            raise pytest.UsageError(f"tapelaws: {refusal}") from None
        reporter = Reporter(subject, options.tapelaws_backend, Path(options.tapelaws_failures).absolute())
        self.certificate = Certificate(
            reporter, Plan(options.tapelaws_seed, options.tapelaws_require), waivers
        )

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
        return (LawItem.from_parent(self, name=law.id, law=law) for law in LAWS)


class LawItem(pytest.Item):
    def __init__(self, *, law: CertifiedLaw, **settings: Any) -> None:
        super().__init__(**settings)
        self.law = law

    def runtest(self) -> None:
        certificate: Certificate = self.config.pluginmanager.getplugin("tapelaws-session").certificate
        test = law_test(certificate, certificate.add(self.law))
        self.user_properties += [("cases", test.cases), ("seed", certificate.plan.seed)]
        if test.failure:
            pytest.fail(test.failure, pytrace=False)
        if test.skipped:
            (pytest.xfail if test.skipped.startswith("waived") else pytest.skip)(test.skipped)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.law.id
