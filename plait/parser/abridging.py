"""Decodes a file without its resources' digits, which are nearly all of an exported model.

    weight: "0x04000000…megabytes…",   ->   weight: "0x04000000…a line's worth…",

The blob is read from the file's own bytes. Each line keeps its number and its start.
"""

from __future__ import annotations

import re

from plait.parser.source import KEPT_WIDTH

_OPENING = b': "0x'
_LINE_END = re.compile(rb'",?\r?\n')
_FEWEST_DIGITS = 4 * KEPT_WIDTH


def abridged(data: bytes) -> tuple[str, dict[int, memoryview]]:
    """The text, and all the digits of each string that was cut short, by the string's offset.

    Only the parser can tell whether such a string really is a resource.
    """
    view, pieces, digits = memoryview(data), list[str](), dict[int, memoryview]()
    copied = length = end = 0
    while (found := data.find(_OPENING, end)) >= 0:
        start = found + len(_OPENING)
        if (end := data.find(b'"', start)) < 0:
            break
        if end - start >= _FEWEST_DIGITS and _LINE_END.match(data, end):
            before = str(view[copied:start], errors="replace")
            kept = str(view[start : start + KEPT_WIDTH], errors="replace")
            digits[length + len(before) - len('"0x')] = view[start:end]
            pieces += before, kept
            copied, length = end, length + len(before) + len(kept)
    return "".join([*pieces, str(view[copied:], errors="replace")]), digits
