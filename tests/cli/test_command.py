"""How commands read their input and write their output."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from plait.cli.command import exit_status, read_source, write_output
from plait.support.errors import PlaitError


def test_an_unreadable_file_is_a_message_and_status_1(tmp_path, capsys):
    assert exit_status(lambda: read_source(str(tmp_path))) == 1
    assert capsys.readouterr().err == f"error: cannot read '{tmp_path}': Is a directory\n"


def test_a_file_keeps_its_mode_and_its_symbolic_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_output(str(link), "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_new_file_gets_the_usual_mode(tmp_path):
    write_output(str(tmp_path / "new"), b"\x00")
    (tmp_path / "usual").touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_failed_write_leaves_everything_as_it_was(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "target").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PlaitError, match=r"cannot write .* No space left"):
        write_output(str(target), "new")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(str(pipe), "text")
        assert reader.read() == b"text"
    assert pipe.is_fifo()


def test_redirected_standard_output_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("first ")
    code = "from plait.cli.command import write_output; write_output('/dev/stdout', 'second')"
    with log.open("a") as stream:
        subprocess.run([sys.executable, "-c", code], stdout=stream, check=True)
    assert log.read_text() == "first second"
