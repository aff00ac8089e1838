"""Makes the names of tensors and axes distinct, and gives them to SSA values."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xdsl.ir import SSAValue

from plait.dialects.base import set_name
from plait.support.names import Names


def distinct(wanted: Sequence[str]) -> list[str]:
    """The first to want a name keeps it, even if a repeat of another would be called so."""
    names, kept = Names(wanted), {name: name for name in wanted}
    return [kept.pop(name) if name in kept else names.claim(name) for name in wanted]


def hint(value: SSAValue, name: str) -> None:
    if re.fullmatch(r"[A-Za-z_$.-][\w$.-]*", name, re.ASCII):
        set_name(value, name)
