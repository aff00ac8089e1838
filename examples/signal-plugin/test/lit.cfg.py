"""Configures lit, which supplies `config`. plait-opt and filecheck must be on the PATH."""

# ruff: noqa: F821

import os
import tempfile

import lit.formats

config.name = "plait-signal"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.scratch = tempfile.TemporaryDirectory(prefix="plait-signal-")
config.test_exec_root = config.scratch.name
config.environment["PLAIT_CACHE"] = "off"
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
