"""Runs the lit suite, one directory at a time."""

import subprocess
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "lit"
AREAS = sorted({path.relative_to(SUITE).parts[0] for path in SUITE.rglob("*.mlir")} - {"Inputs"})


@pytest.mark.parametrize("area", AREAS)
def test_lit(area):
    command = [sys.executable, "-c", "from lit.main import main; main()", "-v", str(SUITE / area)]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
