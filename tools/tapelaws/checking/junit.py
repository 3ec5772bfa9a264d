"""JUnit XML."""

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


def junit(backend: str, seed: int, tests: Sequence[TestCase], **about: object) -> bytes:
    totals = {
        "tests": str(len(tests)),
        "failures": str(sum(test.failure is not None for test in tests)),
        "errors": "0",
        "skipped": str(sum(test.skipped is not None for test in tests)),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }
    root, name = ElementTree.Element("testsuites", totals), xml_text(f"tapelaws.{backend}")
    suite = ElementTree.SubElement(root, "testsuite", totals, name=name)
    _add_properties(suite, {"seed": seed, **about})
    for test in tests:
        element = ElementTree.SubElement(
            suite, "testcase", classname=name, name=test.name, time=f"{test.seconds:.3f}"
        )
        _add_properties(element, test.counts)
        for tag, said in (("failure", test.failure), ("skipped", test.skipped)):
            if text := xml_text(said or ""):
                ElementTree.SubElement(element, tag, message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _add_properties(parent: ElementTree.Element, values: Mapping[str, object]) -> None:
    properties = ElementTree.SubElement(parent, "properties")
    for name, value in values.items():
        ElementTree.SubElement(properties, "property", name=name, value=xml_text(str(value)))


def xml_text(text: str) -> str:
    """XML cannot hold control characters even when escaped, so they are spelt out."""
    return _NOT_XML.sub(lambda match: ascii(match.group())[1:-1], text)
