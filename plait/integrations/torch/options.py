"""What `torch.compile(…, options={…})` may set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from plait.support.diagnostics import nearest, note
from plait.support.errors import PlaitError


@dataclass(frozen=True)
class Options:
    numerics: str = "strict"
    target: str | None = None
    """By default, where the tensors are."""
    threads: int | None = None
    """By default, as many as PyTorch uses."""
    freeze: bool = False
    """Whether weights become constants, which are packed once and not in every call."""

    @staticmethod
    def of(given: Mapping[str, Any], mode: str | None) -> Options:
        names = [field.name for field in fields(Options)]
        listed = note(f"plait's options are {', '.join(names)}")
        if mode is not None:
            raise PlaitError(f"plait has no mode {mode!r}", notes=[listed])
        for name in given:
            if name not in names:
                notes = [*nearest(str(name), names), listed]
                raise PlaitError(f"unknown option {name!r}", notes=notes)
        options = Options(**given)
        if not isinstance(options.freeze, bool):
            raise PlaitError(f"the option 'freeze' is True or False, and not {options.freeze!r}")
        if not isinstance(options.target, str | None):
            raise PlaitError(f"the option 'target' is a string, and not {options.target!r}")
        return options
