"""A derived tree survives the trip through the loop dialect's text, and back to a declared one."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from corpus import FOLDER
from declared import program_of

from plait import Schedule, VerifyError
from plait.dialects.module import Module
from plait.dialects.syntax.printer import print_module
from plait.nest.affine import Affine
from plait.nest.from_ir import from_ir
from plait.nest.to_ir import to_ir
from plait.nest.tree import Alloc, Case, Loop, edited
from plait.parser import parse
from plait.transforms.derive import derive
from plait.transforms.derive.inverse import declared

PATHS = sorted(FOLDER.glob("*.mlir"))


def contents(value):
    """All that a tree says, apart from what only messages use, in a form that compares by value."""
    if is_dataclass(value):
        parts = {
            f.name: getattr(value, f.name)
            for f in fields(value)
            if f.name not in ("location", "counters")
        }
        return type(value).__name__, contents(parts)
    if isinstance(value, dict):
        return {key: contents(part) for key, part in value.items()}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return tuple(map(contents, value)) if isinstance(value, tuple) else value


def assert_survives(program):
    module = Module([to_ir(program)])
    for text in (print_module(module), print_module(module, generic=True)):
        [function] = parse(text).ops
        assert contents(from_ir(function)) == contents(program)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_unscheduled_programs(path):
    program = program_of(parse(path.read_text()))
    assert_survives(derive(program))
    assert contents(declared(derive(program))) == contents(program)


PIPELINE = """
func.func @main(%x: tensor<?x40xf32>, %w: tensor<40x24xf32>) -> tensor<?x24xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x40xf32>
  %e = math.exp %x : tensor<?x40xf32>
  %none = tensor.empty(%n) : tensor<?x24xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%none : tensor<?x24xf32>) -> tensor<?x24xf32>
  %c = linalg.matmul ins(%e, %w : tensor<?x40xf32>, tensor<40x24xf32>)
      outs(%zeros : tensor<?x24xf32>) -> tensor<?x24xf32>
  %y = math.tanh %c : tensor<?x24xf32>
  return %y : tensor<?x24xf32>
}
"""


def test_a_scheduled_program():
    s = Schedule(PIPELINE, numerics="relaxed")
    s.inline("zeros")
    (rows, columns), (row, _) = s.tile(["c.d0", "c.d1"], [4, 16])
    s.compute_at("e", rows)
    s.transform_layout(s.cache_read("w", columns), lambda k, j: (j // 8, k, j % 8))
    s.cache_write("c", columns)
    s.unroll(row)
    s.parallel(rows)
    s.fuse("y.d0", "y.d1")
    program = replace(derive(s._scheduling.program), reordered=("c",))
    assert any(buffer.layout for buffer in program.buffers.values())
    assert any(stage.guards or stage.role == "copy_out" for stage in program.stages)
    assert_survives(program)


def test_every_option_of_loops_allocations_and_ports():
    program = derive(program_of(parse(PIPELINE)))

    def with_options(node):
        if isinstance(node, Alloc):
            return [replace(node, folds=((1, 4),), pinned=True)]
        if isinstance(node, Loop):
            other = replace(node, peeled=(1, 0), prefetches=(("x", 2),), aliases=(("e", "row"),))
            return [Case((Affine.of("%x.0") - 8,), (other,), (node,))]

    results = tuple(replace(port, fixed="fixed32_8") for port in program.results)
    assert_survives(replace(program, body=edited(program.body, with_options), results=results))


def test_large_constants_are_blobs():
    weights = np.arange(40, dtype=np.float32)
    module = parse(f"""
        func.func @main() -> tensor<40xf32> {{
          %w = arith.constant dense<{weights.tolist()}> : tensor<40xf32>
          return %w : tensor<40xf32>
        }}""")
    program = derive(program_of(module))
    assert "loop.constant dense_resource<w>" in print_module(Module([to_ir(program)]))
    assert_survives(program)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('loop.for "i" (%i = 0 to 4) { loop.for "j" (%j "i" = 0 to 4) {} }', "defines 'i'"),
        ('%a = loop.alloc [] {name = "x"} : memref<f32>', "defines 'x'"),
        ('%a = loop.alloc [] {caches = "a"} : memref<f32>', "is a cache of itself"),
        ('%a = loop.alloc [2] {caches = "x"} : memref<2xf32>', "shape and element type of 'x'"),
        (
            'loop.for "i" (%i = 0 to 4) { %a = loop.alloc [2] : memref<2xf32> } '
            '%b = loop.alloc [3] {name = "a"} : memref<3xf32>',
            "differs from the earlier allocation of 'a'",
        ),
        ("%r = loop.result [4] : tensor<4xf32>", "must return each 'loop.result' once"),
        ("%c = arith.constant 1 : index", "cannot stand in a function at the loop level"),
        ('%t = loop.alloc [] {caches = "nothing"} : memref<f32>', "not a buffer"),
        ('loop.stage "s" serial 1 () { %y = arith.negf %x : f32 }', "needs a 'loop.load'"),
    ],
)
def test_a_function_that_is_no_tree_is_refused(body, message):
    text = f'func.func @main(%x: f32) attributes {{loop.numerics = "strict"}} {{ {body} return }}'
    [function] = parse(text).ops
    with pytest.raises(VerifyError) as refusal:
        from_ir(function)
    assert message in refusal.value.diagnostic.message
