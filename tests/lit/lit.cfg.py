"""Configures lit, which supplies `config`."""

# ruff: noqa: F821

import atexit
import os
import shutil
import sysconfig
import tempfile

import lit.formats

config.name = "plait"
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp(prefix="plait-lit-")
atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

# plait, plait-opt and filecheck are those of the Python that runs lit.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

config.environment["PLAIT_CACHE"] = "off"
if "PYTHONPATH" in os.environ:
    config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]

if shutil.which("mlir-opt-22"):
    config.available_features.add("mlir-opt")
