"""JUnit XML, within Jenkins's junit-10.xsd: only a suite may have properties, or count what is skipped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class TestCase:
    name: str
    counts: Mapping[str, int]
    """Of its cases."""
    seconds: float
    failure: str | None = None
    skipped: str | None = None

    def counts_as_text(self) -> str:
        return " ".join(f"{name}={count}" for name, count in self.counts.items())


def junit(backend: str, seed: int, tests: Sequence[TestCase], **about: object) -> bytes:
    totals = {
        "tests": str(len(tests)),
        "failures": str(sum(test.failure is not None for test in tests)),
        "errors": "0",
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }
    root, name = ElementTree.Element("testsuites", totals), xml_text(f"tapelaws.{backend}")
    skipped = str(sum(test.skipped is not None for test in tests))
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=skipped, name=name)
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in {"seed": seed, **about}.items():
        ElementTree.SubElement(properties, "property", name=key, value=xml_text(str(value)))
    for test in tests:
        element = ElementTree.SubElement(
            suite, "testcase", classname=name, name=test.name, time=f"{test.seconds:.3f}"
        )
        for tag, said in (("failure", test.failure), ("skipped", test.skipped)):
            if text := xml_text(said or ""):
                ElementTree.SubElement(element, tag, message=text.partition("\n")[0]).text = text
        ElementTree.SubElement(element, "system-out").text = test.counts_as_text()
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def xml_text(text: str) -> str:
    """XML cannot hold control characters even when escaped, so they are spelt out."""
    return _NOT_XML.sub(lambda match: ascii(match.group())[1:-1], text)
