"""Writes docs/reference.md from the pass registry and the op tables."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from plait.dialects import sched
from plait.dialects.base import OPS
from plait.dialects.extensions import Extensions
from plait.dialects.signature import FORMS, Form
from plait.pipelines.options import options_of, summary
from plait.pipelines.registry import PASSES, find_pass

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

HEAD = """# Passes and ops

`python tools/write_reference.py` writes this page from the code. [Levels and passes](passes.md)
explains the order of the passes, and the text of plait's own dialects.
"""

OPS_HEAD = """
## Ops

These parse, verify and print. [Some cannot be compiled](programs.md#what-plait-reads). A signature
gives the kinds of the operands and of the results: `?` marks an optional one, and `*` any number.
A region is named by its terminator.
"""


def passes() -> Iterator[str]:
    yield "## Passes\n\n| Pass | Option | Meaning |\n|---|---|---|"
    for name in sorted(PASSES):
        kind = find_pass(name, Extensions(plugins=False))
        yield f"| `{name}` | | {summary(kind)} |"
        for option in options_of(kind):
            default = "Required." if option.default is None else option.default
            default = f"By default `{default}`." if option.default else default
            words = f"{option.kind.capitalize()}.", option.meaning, default
            yield f"| | `{option.name}` | {' '.join(filter(None, words))} |"


def form_of(name: str) -> Form:
    dialect, _, op = name.partition(".")
    return Form(sched.SIGNATURES[op], (), "") if dialect == "sched" else FORMS[name]


def dialects() -> Iterator[str]:
    groups: dict[str, dict[Form, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in sorted(OPS):
        dialect, _, op = name.partition(".")
        groups[dialect][form_of(name)].append(op)
    for dialect, forms in groups.items():
        yield f"\n### {dialect}\n"
        yield "| Ops | Signature | Required properties | Regions |\n|---|---|---|---|"
        for form, ops in forms.items():
            cells = ops, [form.signature], form.required, form.regions.split()
            yield "| " + " | ".join(", ".join(f"`{x}`" for x in cell) for cell in cells) + " |"


def page() -> str:
    return "\n".join([HEAD, *passes(), OPS_HEAD.rstrip(), *dialects(), ""])


if __name__ == "__main__":
    PAGE.write_text(page())
