"""The programs that the fuzzer schedules: generated pipelines and loop nests, and stored ones."""

from dataclasses import dataclass
from pathlib import Path

import corpus
import numpy as np
from differential.generate import generate

import plait
from plait import te

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*.mlir"))


@dataclass
class Subject:
    name: str
    module: object
    calls: list
    """The arguments of each call to make."""


def mixed(random):
    return random.choices([pipeline, loop_nests, stored_case, corpus_case], [5, 2, 1, 3])[0](random)


def generated(random):
    """One of the differential tests' programs, which have every op and element type."""
    program = generate(random.getrandbits(32))
    return Subject("generated", plait.parse(str(program)), [[*program.arguments.values()]])


def stored_case(random):
    path = random.choice(CASES)
    with np.load(path.with_suffix(".npz")) as data:
        arguments = [data[f"arg{n}"] for n in range(sum(key.startswith("arg") for key in data))]
    return Subject(path.stem, plait.parse(path.read_text(), path.name), [arguments])


def corpus_case(random):
    """Some of a program's calls may fail their checks, which they must do under any schedule."""
    chosen = random.choice(corpus.CASES)
    calls = [case.arguments() for case in corpus.CASES if case.path == chosen.path]
    return Subject(chosen.path.stem, chosen.module(), calls)


def _values(random, shape, dtype):
    generator = np.random.default_rng(random.getrandbits(32))
    if dtype == "i32":
        return generator.integers(-9, 10, shape, np.int32)
    return generator.standard_normal(shape, np.float32)


def pipeline(random):
    """Two to four stages on matrices. If `rows` is dynamic, no stage changes the row count."""
    dtype, dynamic = random.choice(["f32", "i32"]), random.random() < 0.3
    rows, columns = random.randint(5, 19), random.randint(5, 37)
    inputs = [te.placeholder((te.var("n") if dynamic else rows, columns), dtype, name="x")]
    tensors = list(inputs)

    def weight(*shape):
        inputs.append(te.placeholder(shape, dtype, name=f"w{len(inputs)}"))
        return inputs[-1]

    kinds = [_pointwise, _stencil, _padded, _window, _product, _normalised, _triangular, _mirrored]
    kinds += [] if dynamic else [_window, _stencil, _transposed, _reshaped, _adaptive]
    for number in range(random.randint(2, 4)):
        source = tensors[-1] if random.random() < 0.85 else random.choice(tensors)
        alike = [t for t in tensors if t.shape[1] == source.shape[1] and _same_rows(t, source)]
        tensors.append(random.choice(kinds)(random, source, f"s{number}", weight, alike))
    outputs = [tensors[-1], *([random.choice(tensors[1:-1])] * (random.random() < 0.15))]

    def arguments(count):
        shapes = [(count, columns), *(t.shape for t in inputs[1:])]
        return [_values(random, shape, dtype) for shape in shapes]

    counts = [rows, random.choice([0, 1, 2, 8, 16])] if dynamic else [rows]
    return Subject("pipeline", te.module(inputs, outputs), [arguments(n) for n in counts])


def _same_rows(a, b):
    return not isinstance(a.shape[0], int) or a.shape[0] == b.shape[0]


def _room(random, size, most):
    """How many cells a window may reach along an axis, beyond its first."""
    return random.randint(0, min(most, size - 1)) if isinstance(size, int) else 0


def _pointwise(random, t, name, weight, alike):
    other = random.choice(alike)
    return te.compute(t.shape, lambda y, x: te.maximum(t[y, x] * 3, other[y, x]) + 1, name=name)


def _stencil(random, t, name, weight, alike):
    down, across = (_room(random, size, 2) for size in t.shape)
    shape = (t.shape[0] - down if down else t.shape[0], t.shape[1] - across)
    return te.compute(
        shape, lambda y, x: t[y, x] - t[y + down, x + across] * 2 + t[y + down // 2, x], name=name
    )


def _padded(random, t, name, weight, alike):
    def value(y, x):
        inside = te.all(y >= 1, x + 1 < t.shape[1])
        return te.if_then_else(inside, t[y - 1, x + 1], 2) + t[y, x]

    return te.compute(t.shape, value, name=name)


def _window(random, t, name, weight, alike):
    reach = [_room(random, size, 4) for size in t.shape]
    dilations = [2 if r in (2, 4) and random.random() < 0.4 else 1 for r in reach]
    strides = [random.choice([1, 1, 2]) if isinstance(size, int) else 1 for size in t.shape]
    taps = [r // d + 1 for r, d in zip(reach, dilations)]
    shape = [
        (size - r - 1) // step + 1 if isinstance(size, int) else size
        for size, r, step in zip(t.shape, reach, strides)
    ]
    w, p, q = weight(*taps), te.reduce_axis((0, taps[0]), "p"), te.reduce_axis((0, taps[1]), "q")
    fold = random.choice([te.sum, te.sum, te.max])

    def value(y, x):
        cell = t[y * strides[0] + p * dilations[0], x * strides[1] + q * dilations[1]]
        return fold(cell * w[p, q], axis=[p, q])

    return te.compute(shape, value, name=name)


def _product(random, t, name, weight, alike):
    w, k = weight(t.shape[1], random.randint(3, 35)), te.reduce_axis((0, t.shape[1]), "k")
    if w.shape[1] % 8 == 0 and isinstance(t.shape[0], int):
        square = (t.shape[0], t.shape[0])
        return te.compute(square, lambda y, x: te.sum(t[y, k] * t[x, k], axis=k), name=name)
    shape = (t.shape[0], w.shape[1])
    return te.compute(shape, lambda y, x: te.sum(t[y, k] * w[k, x], axis=k), name=name)


def _normalised(random, t, name, weight, alike):
    k = te.reduce_axis((0, t.shape[1]), "k")
    total = te.compute(t.shape[:1], lambda y: te.sum(t[y, k], axis=k), name=f"{name}_sum")
    return te.compute(t.shape, lambda y, x: t[y, x] - total[y], name=name)


def _triangular(random, t, name, weight, alike):
    from_start = random.random() < 0.5

    def value(y, x):
        k = te.reduce_axis((0, x) if from_start else (x, t.shape[1]), "k")
        return te.sum(t[y, k], axis=k)

    return te.compute(t.shape, value, name=name)


def _mirrored(random, t, name, weight, alike):
    return te.compute(t.shape, lambda y, x: t[t.shape[0] - 1 - y, x] * 2, name=name)


def _transposed(random, t, name, weight, alike):
    return te.compute(t.shape[::-1], lambda y, x: t[x, y] + 1, name=name)


def _reshaped(random, t, name, weight, alike):
    rows, columns = t.shape

    def value(y, x):
        return t[(y * rows + x) // columns, (y * rows + x) % columns]

    return te.compute((columns, rows), value, name=name)


def _adaptive(random, t, name, weight, alike):
    size, out = t.shape[1], random.randint(2, 9)

    def value(y, x):
        k = te.reduce_axis((x * size // out, ((x + 1) * size + out - 1) // out), "k")
        return te.sum(t[y, k], axis=k)

    return te.compute((t.shape[0], out), value, name=name)


def loop_nests(random):
    """One to three affine nests that update two matrices and a temporary in place. In half of the
    programs, some loops and statements run only as `%flags` has it."""
    rows, columns = random.randint(6, 14), random.randint(6, 23)
    dynamic = random.random() < 0.3
    type = f"memref<{'?' if dynamic else rows}x{columns}xi32>"
    lines = [
        f"func.func @main(%a: {type}, %b: {type}, %flags: memref<3xi32>) {{",
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
        "%three = arith.constant 3 : i32",
        f"%n = memref.dim %a, %c0 : {type}",
        f"%t = memref.alloc({'%n' * dynamic}) : {type}",
    ]
    count = 0

    def statement(target, sources, reach):
        nonlocal count
        count += 1
        for side, source in enumerate(sources):
            down, across = (random.randint(-reach, reach) for _ in range(2))
            place = f"%{source}[%i + {down}, %j + {across}]".replace("+ -", "- ")
            lines.append(f"%v{count}_{side} = affine.load {place} : {type}")
        lines.append(f"%m{count} = arith.muli %v{count}_0, %three : i32")
        lines.append(f"%s{count} = arith.subi %m{count}, %v{count}_1 : i32")
        lines.append(f"affine.store %s{count}, %{target}[%i, %j] : {type}")

    lines += ["affine.for %i = 0 to %n {", f"affine.for %j = 0 to {columns} {{"]
    statement("t", "ab", 0)
    lines.append("}}")
    spans = []
    for _ in range(random.randint(1, 2)):
        first = len(lines)
        start = random.choice(["1", "1", "1", "affine_map<(d) -> (d)>(%i)"])
        lines.append("affine.for %i = 1 to affine_map<()[s] -> (s - 1)>()[%n] {")
        lines.append(f"affine.for %j = {start} to {columns - random.choice([1, 1, 3])} {{")
        for _ in range(random.randint(1, 2)):
            at = len(lines)
            statement(
                random.choice("aabbbt"), random.choices("abtt", k=2), random.choice([0, 1, 1])
            )
            spans.append((at, len(lines) - 1, "(%i + %j) mod 3"))
        lines += ["}", "}"]
        spans += [(first + 1, len(lines) - 2, "%i mod 3"), (first, len(lines) - 1, "0")]
    counts = [rows, random.choice([0, 2, 3])] if dynamic else [rows]
    calls = [[_values(random, (n, columns), "i32") for _ in "ab"] for n in counts]
    calls = [[*call, np.array(f, np.int32)] for call in calls for f in ([0, 2, 1], [2, 0, 0])]
    for span in random.sample(spans, random.choice([0, 0, 1, 2])):
        _steer(random, lines, *span)
    return Subject("loop_nests", plait.parse("\n".join([*lines, "return", "}"])), calls)


def _steer(random, lines, first, last, index):
    """Put some lines under a branch, or in a loop, that a flag decides."""
    own = f"{first}_{last}"
    head = random.choice(
        [
            *[f"scf.if %on{own} {{"] * 3,
            f"scf.if %on{own} {{ }} else {{",
            f"scf.for %trip{own} = %c0 to %count{own} step %c1 {{",
        ]
    )
    lines[first] = f"""%flag{own} = affine.load %flags[{index}] : memref<3xi32>
        %count{own} = arith.index_cast %flag{own} : i32 to index
        %on{own} = arith.cmpi sgt, %count{own}, %c0 : index
        {head} {lines[first]}"""
    lines[last] += "}"


KINDS = {kind.__name__: kind for kind in (mixed, loop_nests, generated)}
