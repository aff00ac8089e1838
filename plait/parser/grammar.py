"""Completes `grammar.lark` from the syntax table."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from plait.dialects.syntax.formats import Element
from plait.dialects.syntax.table import DIALECT_SYNTAX, SYNTAX

STARTS = ("start", "blocks", "region", "lone_attribute")
"""The whole text, and the pieces that stand between or inside the ops of plugins."""


@cache
def complete_grammar() -> tuple[str, dict[int, str]]:
    """The grammar, and the terminal that starts each row of the table, by the row's identity.

    Formats that differ only in what their parts mean are one shape, and share a rule.
    """
    shapes: dict[str, str] = {}
    optionals: dict[str, str] = {}

    def spell(element: Element) -> str:
        if element.role != "optional":
            return element.rule
        return optionals.setdefault(element.rule, f"optional_{len(optionals)}")

    terminals = {}
    for syntax in (*SYNTAX.values(), *DIALECT_SYNTAX.values()):
        if id(syntax) not in terminals:
            body = syntax.shape or " ".join(map(spell, syntax.format))
            terminals[id(syntax)] = shapes.setdefault(body, f"SHAPE_{len(shapes)}")
    lines = [
        Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"),
        f"%declare {' '.join(shapes.values())}",
        "custom: " + " | ".join(f"{terminal} {body}" for body, terminal in shapes.items()),
        *(f"{rule}: {body} | -> absent" for body, rule in optionals.items()),
    ]
    return "\n".join(lines), terminals
