"""Elements, into which text can only go as text."""

from xml.etree.ElementTree import Element

from tapelaws.checking.junit import xml_text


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
