"""An explanation as one HTML page that needs no other file.

Stages go by number in attributes, so names occur only as text. An element's `data-stages` lists
those whose selection highlights it.
"""

from __future__ import annotations

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from plait.explain import Explanation
from plait.explain.code import generated
from plait.explain.graph import draw
from plait.explain.markup import add
from plait.explain.stories import Story
from plait.explain.traffic import HEADING
from plait.nest.tree import Alloc, Stage
from plait.support.diagnostics import printable


def page(explanation: Explanation) -> str:
    style, script = (
        files("plait.explain").joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    root = Element("html", lang="en")
    head, body = add(root, "head"), add(root, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", f"plait: {explanation.title}")
    add(head, "style").text = style

    header = add(body, "header")
    add(header, "h1", explanation.title)
    add(header, "p", explanation.summary)
    numbers = {name: number for number, name in enumerate(explanation.stories)}
    aside = add(body, "aside", aria_label="Stage graph")
    tools = add(aside, "div", class_="tools")
    add(
        tools,
        "input",
        id="find",
        type="search",
        placeholder="Find a stage",
        aria_label="Find a stage",
    )
    add(tools, "span", "● computed ○ inlined")
    draw(add(aside, "div", id="graph"), list(explanation.stories.values()), numbers)
    _panels(add(body, "main"), explanation, numbers)
    add(body, "script").text = script
    return f"<!doctype html>\n{tostring(root, 'unicode', 'html')}\n"


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _panels(main: Element, explanation: Explanation, numbers: Mapping[str, int]) -> None:
    tabs = add(main, "nav")

    def panel(heading: str) -> Element:
        name = heading.lower().replace(" ", "-")
        add(tabs, "a", heading, href=f"#{name}")
        return add(main, "section", id=name, aria_label=heading, tabindex=0)

    _nest(panel("Loop nest"), explanation, numbers)
    stages = panel("Stages")
    for story in explanation.stories.values():
        _story(stages, story, numbers)
    table = add(panel("Buffers"), "table")
    allocations = (line for line in explanation.nest if isinstance(line.node, Alloc))
    for name, storage in (
        *explanation.interface,
        *((line.code.removeprefix("allocate "), line.comment) for line in allocations),
    ):
        row = add(table, "tr")
        add(row, "td", name)
        add(row, "td", str(storage))
    if explanation.traffic:
        add(panel(HEADING), "pre").text = "\n".join(map(printable, explanation.traffic))
    for heading, code in generated(explanation).items():
        lines = code.expandtabs().split("\n")
        add(panel(heading), "pre").text = "\n".join(map(printable, lines))
    add(main, "div", id="selection", aria_live="polite")


def _nest(parent: Element, explanation: Explanation, numbers: Mapping[str, int]) -> None:
    served: dict[str, list[int]] = defaultdict(list)
    # A click on a line selects the first of its stages, which should be one that is not inlined.
    for story in sorted(explanation.stories.values(), key=lambda story: story.inlined):
        for name in story.statements:
            served[name].append(numbers[story.name])
    listing = add(parent, "div", class_="listing")
    for line in explanation.nest:
        node = line.node
        names = [node.buffer] if isinstance(node, Alloc) else [s.name for s in node.stages]
        stages = dict.fromkeys(number for name in reversed(names) for number in served[name])
        kind = "statement" if isinstance(node, Stage) else getattr(node, "kind", "other")
        code, comment = line.columns()
        row = add(listing, "div", code, class_=kind, data_stages=" ".join(map(str, stages)))
        if comment:
            add(row, "span", comment)


def _story(parent: Element, story: Story, numbers: Mapping[str, int]) -> None:
    number = numbers[story.name]
    article = add(parent, "article", id=f"stage-{number}", data_stages=number)
    heading = add(article, "h2")
    add(heading, "a", story.name, href=f"#stage-{number}")
    if story.location:
        add(heading, "small", str(story.location))
    items = add(article, "ul")
    for fact in story.facts:
        add(items, "li", fact)
    for reason in story.reasons:
        item = add(items, "li", reason.finding, class_="reason")
        for note in reason.notes:
            add(item, "div", str(note))
    if story.inputs:
        reads = add(items, "li", "reads", class_="inputs")
        for name in story.inputs:
            add(reads, "a", name, href=f"#stage-{numbers[name]}")
