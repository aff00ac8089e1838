from dataclasses import dataclass
from pathlib import Path

import pytest

from plait.cli.main import main


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def plait_command(tmp_path, monkeypatch, capsys):
    """Runs a `plait` command on a program's text, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def invoke(command, text, words=""):
        Path("program.mlir").write_text(text)
        try:
            status = main([command, "program.mlir", *words.split()])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return invoke
