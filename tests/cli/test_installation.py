"""What an installation holds, and when the `run` script makes one."""

import os
import shutil
import subprocess
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Stands in for Python: it makes an environment of itself, and its pip only says that it ran.
PYTHON = """#!/bin/sh
case $2 in
    venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    pip) echo installed && cat && exit "${PIP_STATUS:-0}" ;;
esac
"""


def test_every_data_file_is_shipped():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    patterns = [
        "*.py",
        "*.pyc*",
        "*.marshal",
        ".*",
        *project["tool"]["setuptools"]["package-data"]["*"],
    ]
    files = [path for path in (ROOT / "plait").rglob("*") if path.is_file()]
    assert [path for path in files if not any(fnmatch(path.name, p) for p in patterns)] == []


@pytest.fixture
def checkout(tmp_path):
    (root := tmp_path / "a checkout").mkdir()
    shutil.copy(ROOT / "run", root)
    (root / "pyproject.toml").write_text("first")
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)
    return root


def run(root, *words, **variables):
    env = os.environ | {"PYTHON": str(root.parent / "python")} | variables
    command = [root / "run", *(words or ["true"])]
    return subprocess.run(command, env=env, input="input", capture_output=True, text=True)


def test_the_command_keeps_its_streams_and_its_status(checkout):
    done = run(checkout, "sh", "-c", "command -v python; cat; exit 3")
    assert (done.returncode, done.stdout) == (3, f"{checkout.resolve()}/.venv/bin/python\ninput")


def test_it_installs_again_only_after_a_change(checkout):
    assert "installed" in run(checkout).stderr
    assert run(checkout).stderr == ""
    (checkout / "pyproject.toml").write_text("second")
    assert "installed" in run(checkout).stderr
    assert "installed" in run(checkout.rename(checkout.with_name("moved"))).stderr


def test_an_installation_that_was_cut_short_is_done_again(checkout):
    failed = run(checkout, "echo", "ran", PIP_STATUS="130")
    assert (failed.returncode, failed.stdout) == (130, "")
    assert "installed" in run(checkout).stderr


def test_an_old_python_is_refused(checkout):
    done = run(checkout, PYTHON="false")
    assert done.returncode == 1
    assert "Python 3.11 or later" in done.stderr
