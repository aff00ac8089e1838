"""What this machine can do at best: its FMA peak, and a plain pass over so many bytes.

Both loops are LLVM IR that no part of plait's compiler has touched, and run on its thread pool.
"""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int64, c_void_p
from functools import cache, partial

import numpy as np

from plait.runtime import buffers, jit
from plait.runtime.native import native
from plait.targets import CpuTarget, host
from plait.targets.translation import PARALLEL

_CHAINS, _TRIPS = 12, 200_000
_LINE, _LINES = 64, 16
"""Each trip of a pass moves this many cache lines, in the workload's share of reads and writes."""


def _on_every_core(body: str, target: CpuTarget, *arrays: np.ndarray) -> Callable[[], object]:
    """`body` is that of `task(ptr %arrays, i64 %core)`."""
    bits = 8 * target.vector_bytes
    head = f'define void @task(ptr %arrays, i64 %core) "min-legal-vector-width"="{bits}"'
    library = jit.load(jit.generate(f"{head} {{\n{body}\nret void }}", target), {}, ["task"])
    native().provide(target.cores)
    run = CFUNCTYPE(None, c_void_p, c_void_p, c_int64)(native().symbols[PARALLEL])
    addresses = np.array([array.ctypes.data for array in arrays], np.int64)
    held = library, arrays, addresses
    return partial(lambda _: run(library["task"], addresses.ctypes.data, target.cores), held)


def _loop(trips: int, carried: list[str], lines: list[str]) -> list[str]:
    counter = "%i = phi i64 [0, %entry], [%next, %loop]"
    end = ["%next = add i64 %i, 1", f"%more = icmp ult i64 %next, {trips}"]
    branch = ["br i1 %more, label %loop, label %done", "done:"]
    return ["br label %loop", "loop:", counter, *carried, *lines, *end, *branch]


@cache
def multiply_adds(target: CpuTarget) -> tuple[Callable[[], object], int]:
    """A call that does nothing else, and its floating-point operations."""
    lanes = target.lanes("f32")
    v, chains = f"<{lanes} x float>", range(_CHAINS)
    lines = ["entry:", "%p = load ptr, ptr %arrays"]
    lines += [f"%s{n} = load volatile {v}, ptr %p" for n in (*chains, "x")]
    lines += _loop(
        _TRIPS,
        [f"%a{n} = phi {v} [%s{n}, %entry], [%b{n}, %loop]" for n in chains],
        [f"%b{n} = call {v} @llvm.fma({v} %sx, {v} %sx, {v} %a{n})" for n in chains],
    )
    lines += [f"store volatile {v} %b{n}, ptr %p" for n in chains]
    zeros = buffers.plain_copy(np.zeros(1024, np.float32))
    return _on_every_core(
        "\n".join(lines), target, zeros
    ), 2 * lanes * _CHAINS * _TRIPS * target.cores


def plain_passes(read_bytes: int, written_bytes: int) -> dict[str, Callable[[], object]]:
    """One stores through the caches and one past them. Which is faster changes from minute to
    minute. They store no zeros, which Zen 4 streams more than twice as fast as other data."""
    hints = {"cached": "", "streamed": ", !nontemporal !{i32 1}"}
    return {name: _pass(read_bytes, written_bytes, hint) for name, hint in hints.items()}


def _pass(read_bytes: int, written_bytes: int, hint: str) -> Callable[[], object]:
    target, total = host(), read_bytes + written_bytes
    writes = round(_LINES * written_bytes / total)
    trips = -(-total // (_LINE * _LINES * target.cores))
    v, counts = "<16 x i32>", (_LINES - writes, writes)
    lines = ["entry:", f"%first = mul i64 %core, {trips}", "%p0 = load ptr, ptr %arrays"]
    lines += ["%second = getelementptr ptr, ptr %arrays, i64 1", "%p1 = load ptr, ptr %second"]
    lines.append(f"%line = load {v}, ptr %p0")
    body = ["%trip = add i64 %first, %i"]
    for side, count in enumerate(counts):
        for n in range(count):
            at = f"%at{side}.{n}"
            body.append(f"{at} = getelementptr [{count} x {v}], ptr %p{side}, i64 %trip, i64 {n}")
            body.append(
                f"store volatile {v} %line, ptr {at}{hint}"
                if side
                else f"load volatile {v}, ptr {at}"
            )
    sizes = (count * _LINE * trips * target.cores for count in counts)
    noise = partial(np.random.default_rng(0).integers, 256, dtype=np.uint8)
    arrays = (buffers.plain_copy(noise(size=size + 4096)) for size in sizes)
    return _on_every_core("\n".join([*lines, *_loop(trips, [], body)]), target, *arrays)
