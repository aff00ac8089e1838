"""The Python examples of each page run, in order, as one script. They hold their own assertions."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from plait.dialects.sched import SIGNATURES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page):
    if "import torch" in page.read_text():
        pytest.importorskip("torch_mlir")
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_have_a_head_a_rule_and_rows(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for table in re.findall(r"(?:^\|.*\n)+", prose, re.MULTILINE):
        assert re.match(r".*\n[|:-]+\n.", table), table


def test_the_generated_reference_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "write_reference.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/write_reference.py"


def test_the_guide_s_lit_test_passes(tmp_path):
    [text] = re.findall(r"```mlir\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.S)
    (path := tmp_path / "example.mlir").write_text(text)
    command = text.partition("\n")[0].removeprefix("// RUN:").replace("%s", shlex.quote(str(path)))
    scripts = {"PATH": str(Path(sys.executable).parent)}
    subprocess.run(["/bin/bash", "-o", "pipefail", "-c", command], check=True, env=scripts)


def test_the_reference_has_every_directive():
    page = (ROOT / "docs" / "directives.md").read_text()
    assert set(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE)) == set(SIGNATURES) - {"numerics"}
