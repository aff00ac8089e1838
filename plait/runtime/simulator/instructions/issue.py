"""One instruction, as some threads come to it together."""

from __future__ import annotations

import re
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from plait.runtime.simulator.launch import Launch
from plait.runtime.simulator.reports import opcode, thread_text
from plait.support.errors import CallError
from plait.targets.simulated_code import InstructionSite


@cache
def _operands(text: str, name: str) -> list[list[str]]:
    """The registers and numbers of each operand. A vector or an address may have several."""
    listed = re.findall(r"\[[^]]*]|{[^}]*}|[^,\s]+", text.partition(name)[2].partition(";")[0])
    return [re.findall(r"\$\d+|-?\b\d+", operand) for operand in listed]


class Issue:
    def __init__(self, launch: Launch, number: int, threads: np.ndarray, words: np.ndarray) -> None:
        """`words` has a row for each thread."""
        self.launch, self.threads, self.words = launch, threads, words
        self.site = cast(InstructionSite, launch.kernel.sites[number])
        self.name = opcode(self.site)
        self.parts = self.name.split(".")
        self.operands = _operands(self.site.text, self.name)
        self.stamps = launch.context.phase | threads << 16 | number

    def _columns(self, position: int) -> list[int]:
        return [int(token[1:]) for token in self.operands[position]]

    def vector(self, position: int) -> np.ndarray:
        """An operand, with a row for each thread."""
        tokens = self.operands[position] if position < len(self.operands) else []
        self.require(bool(tokens), f"it lacks operand {position + 1}")
        if all(token[0] == "$" for token in tokens):
            return self.words[:, self._columns(position)]
        return np.tile([int(token) for token in tokens], (len(self.threads), 1))

    def scalar(self, position: int) -> np.ndarray:
        return self.vector(position)[:, 0]

    def put(self, position: int, values: np.ndarray) -> None:
        self.words[:, self._columns(position)] = values

    def who(self, row: int = 0) -> str:
        return thread_text(self.launch, int(self.stamps[row]))

    def require(self, holds: ArrayLike, reason: str, kind: str = "fault") -> None:
        """`holds` is for them all, or has a row for each thread."""
        if not np.all(holds):
            row = int(np.argwhere(~np.atleast_1d(holds))[0, 0])
            message = (
                f"{kind} in @{self.launch.name}: {self.who(row)} runs {self.name}, and {reason}"
            )
            raise CallError(message, self.site.location)
