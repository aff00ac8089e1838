"""An explanation for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from plait.explain import Explanation
from plait.explain.stories import Story
from plait.explain.traffic import HEADING
from plait.support.diagnostics import printable


def text(explanation: Explanation) -> str:
    widest = max((len(printable(name)) for name, _ in explanation.interface), default=0)
    sections = {
        "Buffers": [f"{printable(name):{widest}}  {s}" for name, s in explanation.interface],
        "Loop nest": map(str, explanation.nest),
        "Stages": (line for story in explanation.stories.values() for line in _story(story)),
    }
    if explanation.traffic:
        sections[HEADING] = explanation.traffic
    lines = [explanation.title, explanation.summary]
    for heading, body in sections.items():
        lines += ["", heading, *(f"  {line}" for line in body)]
    return "".join(f"{printable(line)}\n" for line in lines)


def _story(story: Story) -> Iterator[str]:
    yield story.name + (f"  ({story.location})" if story.location else "")
    yield from (f"  {fact}" for fact in story.facts)
    for reason in story.reasons:
        yield f"  {reason.finding}"
        yield from (f"    {note}" for note in reason.notes)
