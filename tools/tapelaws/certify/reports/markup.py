"""Elements, into which text can only go as text, and pages of them that need no other file."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from tapelaws.checking.junit import xml_text

MOST_CHARACTERS = 1_000_000


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """An attribute's underscores are hyphens, and a last one is dropped, as in `class_`."""
    element = Element(
        name, {key.rstrip("_").replace("_", "-"): xml_text(str(value)) for key, value in attributes.items()}
    )
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + xml_text(child)
        else:
            element.text = (element.text or "") + xml_text(child)
    return element


def document(title: str, parts: Iterable[Element]) -> bytes:
    """It runs no script, and loads nothing."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", files("tapelaws.certify.reports").joinpath("page.css").read_text()),
    )
    page = tag("html", head, tag("body", tag("h1", title), *parts), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n".encode()


def table(headings: list[str], rows: Iterable[Element], style: str = "wide") -> Element:
    top = [tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))] if headings else []
    return tag("div", tag("table", *top, *rows), class_=style)


def case_and_script(case: str | None, script: str | None) -> Iterator[Element]:
    for name, text in {
        "The smallest case, as JSON": case,
        "A script that shows it without tapelaws": script,
    }.items():
        if text:
            shown = (
                text if len(text) <= MOST_CHARACTERS else "It is too long for this page. See the saved file."
            )
            yield tag("details", tag("summary", name), tag("pre", shown))
