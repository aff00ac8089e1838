"""Runs PTX instructions from their text, for all the threads of a block that wait at one.

It knows nothing of the intrinsics' table: the layouts here are the PTX ISA manual's, written again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from plait.runtime import buffers
from plait.runtime.simulator.instructions.copies import Copies
from plait.runtime.simulator.instructions.issue import Issue
from plait.runtime.simulator.instructions.matrices import load_matrices, multiply
from plait.runtime.simulator.instructions.memories import Memories
from plait.runtime.simulator.instructions.warpgroups import WARPGROUP, Warpgroups
from plait.runtime.simulator.launch import Launch
from plait.runtime.simulator.native import (
    AT_INSTRUCTION,
    ENDED,
    READY,
    SLOT_WORD,
    STATE_WORD,
    State,
)
from plait.runtime.simulator.reports import opcode
from plait.runtime.simulator.traffic import Tally
from plait.support.errors import CallError
from plait.targets.gpu import WARP
from plait.targets.simulated_code import InstructionSite

Rule = tuple[int, Callable[[Issue], np.ndarray | None]]
"""How many threads run an instruction together, and what runs it. That may tell which go on."""


class Machine:
    def __init__(self, launch: Launch, tally: Tally | None) -> None:
        self._launch, self._tally, self._began = launch, tally, -1

    def _begin_block(self) -> None:
        self._began, memories = self._launch.context.began, Memories(self._launch, self._tally)
        self._copies, self._warpgroups = copies, groups = Copies(memories), Warpgroups(memories)
        self._rules: dict[str, Rule] = {
            "cp.async.ca.": (1, copies.start),
            "cp.async.cg.": (1, copies.start),
            "cp.async.commit_group": (1, copies.commit),
            "cp.async.wait_group": (1, copies.wait),
            "cp.async.bulk.tensor.": (1, copies.start_box),
            "mbarrier.init.": (1, copies.initialise),
            "mbarrier.inval.": (1, copies.invalidate),
            "mbarrier.arrive.expect_tx.": (1, copies.arrive),
            "mbarrier.try_wait.parity.": (1, copies.wait_for_phase),
            "fence.proxy.async": (1, memories.fence),
            "ldmatrix.sync.aligned.m8n8.": (WARP, lambda issue: load_matrices(memories, issue)),
            "mma.sync.aligned.m16n8": (WARP, multiply),
            "wgmma.fence.": (WARPGROUP, groups.fence),
            "wgmma.mma_async.": (WARPGROUP, groups.start),
            "wgmma.commit_group.": (WARPGROUP, groups.commit),
            "wgmma.wait_group.": (WARPGROUP, groups.wait),
        }

    def execute(self) -> bool:
        """Whether any thread can go on. Raises `CallError` for a fault."""
        if self._began != self._launch.context.began:
            self._begin_block()
        states = self._launch.threads[:, STATE_WORD]
        waiting = [state for state in {*states.tolist()} if State.of(state).kind == AT_INSTRUCTION]
        moved = [self._run(State.of(state).site, states == state) for state in sorted(waiting)]
        if not any(moved):
            self._copies.require_progress([State.of(state).site for state in waiting])
        if (states == ENDED).all():
            self._warpgroups.require_collected()
        return any(moved)

    def _run(self, number: int, here: np.ndarray) -> bool:
        launch, site = self._launch, cast(InstructionSite, self._launch.kernel.sites[number])
        name = opcode(site)
        rule = next((rule for start, rule in self._rules.items() if name.startswith(start)), None)
        if rule is None:
            raise CallError(f"the simulator does not know the instruction {name}", site.location)
        together = here[: len(here) - len(here) % rule[0]].reshape(-1, rule[0]).all(axis=1)
        if not len(threads := np.flatnonzero(together.repeat(rule[0]))):
            return False
        slots = launch.threads[threads, SLOT_WORD]
        first = int(slots.min())
        frames = buffers.Foreign(first, int(slots.max()) - first + 8 * site.words + 8, None)
        memory, places = np.asarray(frames).view(np.int64), (slots - first)[:, None] // 8
        issue = Issue(launch, number, threads, memory[places + np.arange(site.words)])
        going = rule[1](issue)
        outputs = site.results + site.updated
        memory[places + np.arange(outputs)] = issue.words[:, :outputs]
        threads = threads if going is None else threads[going]
        launch.threads[threads, STATE_WORD] = READY
        return bool(len(threads))
