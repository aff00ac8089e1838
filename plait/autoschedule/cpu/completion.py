"""Threads and vectorizes a nest that has to keep its shape: explicit loops, or a user's schedule.

Nothing is reordered. Each directive is simply offered to the checker, from the most useful down.
The loops around a stage that the schedule calls `sequential` are left as they are.
"""

from __future__ import annotations

from math import prod

from plait.autoschedule.cpu.writer import CpuWriter
from plait.autoschedule.survey import Survey
from plait.nest.affine import Affine
from plait.nest.tree import Loop, Node, Stage, walk
from plait.transforms.directives.lookup import Placed, find_stage, placed_stages


def complete(write: CpuWriter, root: Node) -> None:
    names: dict[Loop, tuple[str, Placed]] = {}
    for placed in sorted(placed_stages([root]), key=lambda placed: placed.stage.internal):
        for loop in placed.loops:
            names.setdefault(loop, (placed.name_of(loop), placed))
    loops = [
        (node, path) for node, path in walk([root]) if isinstance(node, Loop) and node in names
    ]
    trips = {loop: write.trips(names[loop][0]) for loop, _ in loops}
    kinds = {loop: loop.kind for loop, _ in loops}
    serial = {d.arguments[0] for d in write.scheduling.directives if d.name == "sequential"}
    open_loops = [pair for pair in loops if serial.isdisjoint(s.name for s in pair[0].stages)]

    def related(loop: Loop) -> list[Loop]:
        """The loops around and inside one, and itself."""
        around = (other for inner, path in loops if inner is loop for other in path)
        inside = (other for other, path in loops if other is loop or loop in path)
        return [*inside, *(other for other in around if isinstance(other, Loop))]

    def lacks(loop: Loop, kind: str) -> bool:
        return all(kinds.get(other) != kind for other in related(loop))

    def mark(loop: Loop, directive: str, kind: str, done: str) -> None:
        name = names[loop][0]
        failure = f"not {done} along {name}"
        if write.attempt(write, directive, name, about=loop.stages, failure=failure):
            kinds[loop] = kind

    for loop, _ in reversed(open_loops):
        if len(loop.ranges) > 1 or kinds[loop] != "serial" or not lacks(loop, "vector"):
            continue
        name, placed = names[loop]
        reason = (
            _against_lanes(write, loop, placed.stage) if trips[loop] >= 4 else "it is too short"
        )
        if reason is None:
            mark(loop, "vectorize", "vector", "vectorized")
        elif not any(loop in path for _, path in loops):
            write.remark(loop.stages, f"not vectorized along {name}: {reason}")
    for loop, path in open_loops:
        work = sum(
            prod(trips.get(around, 1) for around in placed.path if isinstance(around, Loop))
            * (1 + Survey(placed.stage, write.program).cost)
            for placed in placed_stages([loop])
        )
        is_outermost = all(trips[around] <= 1 for around in trips if around in path)
        about = loop.stages if is_outermost else ()
        if trips[loop] > 1 and lacks(loop, "parallel") and write.threads_pay(work, about):
            if kinds[loop] == "serial":
                mark(loop, "parallel", "parallel", "threaded")
            elif loop.kind == "serial":
                failure = f"not threaded along {names[loop][0]}"
                plan = _in_chunks, write, names[loop][0], trips[loop]
                write.attempt(*plan, about=about, failure=failure)
            elif about:
                reason = "the schedule vectorizes or unrolls it"
                write.remark(about, f"not threaded along {names[loop][0]}: {reason}")
    for loop, kind in kinds.items():
        if kind == "vector" and loop.kind == "serial":
            _narrow(write, names[loop][1].stage.name)


def _narrow(write: CpuWriter, stage: str) -> None:
    """The vector loop around a stage, which may have been cut into chunks since it was named."""
    placed = find_stage(write.program, stage)
    loop = next(each for each in placed.loops if each.kind == "vector")
    name, cost = placed.name_of(loop), sum(Survey(s, write.program).cost for s in loop.stages)
    if write.spills(name, cost):
        write.attempt(write, "split", name, write.several_vectors)


def _in_chunks(write: CpuWriter, name: str, trips: int) -> None:
    """Thread a loop that has just been vectorized, in chunks of whole vectors."""
    vectors = min(max(trips // (8 * write.target.cores * write.lanes), 8), 256)
    write("parallel", write("split", name, vectors * write.lanes)[0])


def _against_lanes(write: CpuWriter, loop: Loop, owner: Stage) -> str | None:
    """None if it walks along memory, with few strided accesses and no reduction of its own."""
    [variable], near, far = loop.variables, 0, 0
    if any(variable in owner.bound_axes[axis].variables for axis in owner.reduction):
        return "it runs over the terms of a reduction"
    for stage in loop.stages:
        survey = Survey(stage, write.program)
        moved: list[tuple[str, Affine]] = [
            p for p in stage.bound_axes.items() if variable in p[1].variables
        ]
        for access in stage.accesses:
            stride = sum(
                survey.stride(access, a) * max(abs(v.coefficient(variable)), 1) for a, v in moved
            )
            near, far = near + (stride == 1), far + (stride > 4)
    return None if far < near or not (near or far) else "too many of its accesses are strided"
