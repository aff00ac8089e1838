"""Draws the stage graph as SVG: a row for each stage, in the order that they run.

A stage's value flows down a lane of its own until its last reader, as a branch does in a commit
graph. So no edge crosses a stage, and the width depends only on how many values are live at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, groupby
from xml.etree.ElementTree import Element

from plait.explain.markup import add
from plait.explain.stories import Story
from plait.support.diagnostics import printable

_ROW, _LANE, _HEADING, _GAP, _MARGIN = 22, 13, 20, 8, 16
_LETTER = 7.3
"""The width of one character of a label."""
_LONGEST_LABEL = 32
_NARROWEST = 270


def _lanes(rows: Sequence[Story]) -> dict[str, int]:
    """Each stage takes the leftmost lane that no edge passes through, from its row to its last
    reader's. The last reader may itself take the lane that ends at it."""
    position = {story.name: row for row, story in enumerate(rows)}
    last = dict(position)
    for row, story in enumerate(rows):
        for name in story.inputs:
            last[name] = max(last[name], row)
    busy_until: dict[int, int] = defaultdict(int)
    lanes = {}
    for row, story in enumerate(rows):
        lane = lanes[story.name] = next(n for n in count() if busy_until[n] <= row)
        busy_until[lane] = last[story.name]
    return lanes


def _label(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 9]}…{name[-8:]}"


def draw(parent: Element, stories: Sequence[Story], numbers: Mapping[str, int]) -> None:
    """`numbers` gives what stands for each stage in the page's attributes."""
    rows = sorted(stories, key=lambda story: story.kernel)
    lanes = _lanes(rows)
    left = _MARGIN + _LANE * (max(lanes.values(), default=0) + 1)
    longest = max((len(_label(story.name)) for story in rows), default=0)
    width = max(round(left + longest * _LETTER + _MARGIN), _NARROWEST)
    svg = add(parent, "svg", width=width)
    boxes, edges, nodes = (add(svg, "g", class_=layer) for layer in ("kernels", "edges", "nodes"))

    centres: dict[str, tuple[int, int]] = {}
    y = 1
    for kernel, members in groupby(rows, lambda story: story.kernel):
        top, y = y, y + _HEADING
        for story in members:
            centres[story.name] = _MARGIN + _LANE * lanes[story.name], y + _ROW // 2
            y += _ROW
        add(boxes, "rect", x=1, y=top, width=width - 2, height=y + 4 - top, rx=6)
        add(boxes, "text", kernel.title, x=width - 8, y=top + 14)
        y += 4 + _GAP
    svg.set("height", str(y))

    for story in rows:
        number, (x, y) = numbers[story.name], centres[story.name]
        for name in story.inputs:
            lane, start = centres[name]
            turn = y - _ROW * 3 // 4 if start < y else y + _ROW * 3 // 4
            path = f"M{lane} {start}V{turn}Q{lane} {y} {x} {y}"
            add(edges, "path", d=path, data_stages=f"{numbers[name]} {number}")
        kind = "inlined" if story.inlined else "computed"
        link = add(nodes, "a", href=f"#stage-{number}", class_=kind, data_stages=number)
        add(link, "title", f"{story.name}: {story.facts[0]}")
        add(link, "rect", x=3, y=y - _ROW // 2, width=width - 6, height=_ROW, rx=4)
        add(link, "circle", cx=x, cy=y, r=4)
        add(link, "text", _label(story.name), x=left, y=y + 4)
