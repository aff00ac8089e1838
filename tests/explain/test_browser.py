"""Drives the page in Chromium. A second page frames it, and reports what a script finds."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from samples import blur

import plait
from plait import te
from plait.cli.main import main
from plait.explain import explain
from plait.explain.page import page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)

HARNESS = """<!doctype html><meta charset="utf-8"><output></output>
<iframe src="page.html" width="WIDTH" height="600"></iframe>
<script>
window.onload = () => {
  const view = frames[0], page = view.document;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((e) => e.textContent.trim().replace(/ +/g, " "));
  const named = (selector, text) => all(selector).find((e) => e.textContent.includes(text));
  const pointedAt = (element) => {
    const box = element.getBoundingClientRect();
    return page.elementFromPoint(box.left + 5, box.top + box.height / 2);
  };
  const click = (e) => pointedAt(e).dispatchEvent(new view.MouseEvent("click", { bubbles: true }));
  let found;
  try { found = (() => { SCRIPT })(); } catch (error) { found = String(error); }
  document.querySelector("output").textContent = JSON.stringify(found);
};
</script>"""


@pytest.fixture
def browse(tmp_path):
    def run(text, script, width=1100, dark=False):
        (tmp_path / "page.html").write_text(text, "utf-8")
        harness = tmp_path / "harness.html"
        harness.write_text(HARNESS.replace("WIDTH", str(width)).replace("SCRIPT", script), "utf-8")
        flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
        flags.append(f"--blink-settings=preferredColorScheme={0 if dark else 1}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        command = [CHROMIUM, *flags, harness.as_uri()]
        dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
        return json.loads(html.unescape(re.search("<output>(.*?)</output>", dom, re.S)[1]))

    return run


def chain(length):
    x = value = te.placeholder((8,), name="x")
    for n in range(length):
        value = te.compute((8,), (lambda last: lambda i: last[i] + 1)(value), name=f"s{n}")
    return te.module([x], [value])


def test_clicks_select_stages_and_switch_panels(browse):
    s = plait.Schedule(blur())
    s.compute_at("across", "out.y")
    found = browse(
        page(explain(s, auto=False)),
        """
        const state = () => [texts(".statement.selected").map((text) => text.split("[")[0]),
                             texts("#graph .selected text"), texts("#selection li")[0]];
        click(named("#graph .nodes text", "across"));
        const byGraph = state();
        click(named(".statement", "out[y, x] ="));
        const byNest = state();
        click(named("nav a", "MLIR"));
        const shown = all("section").filter((panel) => panel.offsetHeight);
        return [byGraph, byNest, shown.map((p) => [p.id, p.textContent.includes("scf.for")])];
        """,
    )
    assert found == [
        [["across"], ["across"], "computed at out.y, in kernel 1"],
        [["out"], ["out"], "computed in kernel 1"],
        [["mlir", True]],
    ]


def test_an_inlined_stage_is_marked_and_highlights_its_host(browse):
    script = """
        click(named("#graph .nodes text", "s0"));
        return [texts(".inlined text"), texts(".statement.selected"), all(".edges path").length];
    """
    assert browse(page(explain(chain(3))), script) == [
        ["s0", "s1"],
        ["s2[i] = x[i] + 1.0 + 1.0 + 1.0"],
        2,
    ]


def test_names_stay_text(browse, hostile, capsys):
    assert main(["explain", str(hostile), "--html"]) == 0
    tags, requests, selected, heading, nest = browse(
        capsys.readouterr().out,
        """
        click(all("#graph .nodes text")[0]);
        return [all("img, b, svg, script, [onload], [onerror]").map((e) => e.localName),
                view.performance.getEntriesByType("resource").length,
                texts("#selection h2 a")[0], texts("h1")[0], texts(".listing")[0]];
        """,
    )
    assert (tags, requests) == (["svg", "script"], 0)
    assert selected == "</script><img src=x onerror=alert(2)>\\x1b[2J"
    assert heading.endswith("<svg onload=alert(3)>\\x1b[31m.mlir")
    assert '"><img src=x onerror=alert(1)>\\x1b]0;title\\x07' in nest


@pytest.mark.parametrize("width, dark", [(340, True), (1100, False)])
def test_a_stage_far_down_is_found_and_in_sight(browse, width, dark):
    in_sight, overflow, background = browse(
        page(explain(chain(60), auto=False)),
        """
        const input = page.getElementById("find");
        input.value = "s47";
        input.dispatchEvent(new view.Event("input"));
        const chosen = all("#graph .selected text, .statement.selected");
        const seen = chosen.map((e) => pointedAt(e).closest(".selected")?.textContent.trim());
        return [seen.map((text) => text.slice(0, 3)),
                page.documentElement.scrollWidth - view.innerWidth,
                view.getComputedStyle(page.body).backgroundColor];
        """,
        width,
        dark,
    )
    assert in_sight == ["s47", "s47"] and overflow <= 0
    assert (int(re.search(r"\d+", background)[0]) < 128) == dark
