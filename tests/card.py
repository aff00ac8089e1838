"""With PLAIT_GPU=cuda, what a test runs on the simulator also runs on the card, whose results the
test then gets."""

import os
import re
from copy import deepcopy

import pytest

import plait
from plait.support import remarks

IS_WANTED = os.environ.get("PLAIT_GPU") == "cuda"
_compile = plait.compile


def is_simulators_report(error):
    """Of a race or the like, which a card would not report."""
    return bool(re.search(r" in @\S+: ", error.diagnostic.message))


class _Mirrored:
    def __init__(self, simulated, real):
        self._simulated, self._real = simulated, real

    def __getattr__(self, name):
        return getattr(self._simulated, name)

    def __call__(self, *arguments, **options):
        try:
            self._simulated(*deepcopy(arguments), **deepcopy(options))
        except plait.CallError as error:
            if not is_simulators_report(error):
                # Only the simulator's error names a thread.
                with pytest.raises(plait.CallError):
                    self._real(*arguments, **options)
            raise
        return self._real(*arguments, **options)


def _compile_for_both(source, entry="main", target="cpu", *others, **options):
    kernel = _compile(source, entry, target, *others, **options)
    if not target.startswith("cuda-sim"):
        return kernel
    real = f"cuda:{target.partition(':')[2] or 'sm_80'}"
    with remarks.muted():
        return _Mirrored(kernel, _compile(source, entry, real, *others, **options))


def mirror_if_wanted():
    if IS_WANTED:
        plait.compile = _compile_for_both
