"""Runs the examples, by the commands that their own comments give."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import plait
from plait.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.name)
def test_the_commands_in_a_header_work(path, monkeypatch, capsys):
    monkeypatch.chdir(EXAMPLES.parent)
    for command in re.findall(r"(?m)^// +plait ((?:run|compile) .*)", path.read_text()):
        assert main(command.split()) == 0
    assert "check: ok" in capsys.readouterr().out


def test_the_cnn_replays_its_emitted_schedule():
    text = (EXAMPLES / "cnn.mlir").read_text()
    automatic = plait.compile(text)
    pasted = text.replace("    return", f"{automatic.schedule}    return")
    assert plait.compile(pasted, auto=False).loops == automatic.loops


def test_heat_spreads_from_an_edge():
    plate = np.zeros((4, 3), np.float32)
    plate[0] = 16
    plait.compile(EXAMPLES / "heat.mlir")(2, plate)
    assert plate[:, 1].tolist() == [16, 4, 1, 0]


def test_the_matmul_is_packed_as_its_schedule_says():
    buffers = plait.compile(EXAMPLES / "matmul.mlir", auto=False).report.buffers
    assert (buffers["b_local"], buffers["c_local"]) == ((256, 16), (6, 16))


def test_the_blur_keeps_one_tile_and_every_bit(capsys):
    runpy.run_path(str(EXAMPLES / "blur.py"))
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "storage for 'across': (34, 256)",
        "same bits as unscheduled: True",
    ]
