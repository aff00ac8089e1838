"""plait and MLIR read each other's text as the same program."""

import shutil
import subprocess
from pathlib import Path

import pytest

from plait.dialects.syntax.printer import print_module
from plait.parser import parse

SAMPLES = sorted((Path(__file__).parents[1] / "lit/parser").glob("roundtrip-*.mlir"))

pytestmark = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")


def upstream(text, *flags):
    done = subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def without_names(text):
    module = parse(text)
    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            value.name_hint = None
    return print_module(module, generic=True)


@pytest.mark.parametrize(
    "path", [path for path in SAMPLES if path.stem != "roundtrip-te"], ids=lambda path: path.stem
)
def test_both_read_the_same_ir(path):
    text = path.read_text()
    ours, theirs = without_names(text), upstream(text)
    assert upstream(ours) == theirs
    assert without_names(theirs) == ours
    assert (
        without_names(upstream(text, "--mlir-print-op-generic", "--mlir-print-debuginfo")) == ours
    )
