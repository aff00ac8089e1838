"""Builds a page as a tree of elements, so that no text from a program can become markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement

from plait.support.diagnostics import printable


def add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    """In attributes' names, `class_` is `class` and `data_stage` is `data-stage`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = SubElement(parent, tag, named)
    element.text = printable(text)
    return element
