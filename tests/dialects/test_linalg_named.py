"""The table of named ops agrees with upstream MLIR, and each op keeps its meaning in te."""

import shutil
import subprocess

import numpy as np
import pytest
from named_ops import configurations, element_types, function, shapes
from xdsl.dialects.builtin import bf16, f16, f32, i1, i32

from plait.dialects import linalg
from plait.dialects.linalg_named import ARITY, NAMED_OPS, implicit_body
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, shape_of
from plait.dialects.structure import body_of, terminator
from plait.interpreter import interpret
from plait.parser import parse
from plait.transforms import to_te


def variants(name):
    return [function(name, types, shapes(name), syntax) for types, syntax in configurations(name)]


def elementwise_variants():
    for kind, arity in ARITY.items():
        syntax = f"kind=#linalg.elementwise_kind<{kind}>"
        for elements in element_types(kind, arity, casts=False):
            yield function("linalg.elementwise", elements, [(2, 3)] * (arity + 1), syntax)


def expression(value):
    """The value as a tree, so that the order of a body's ops does not matter."""
    op = value.owner
    if not hasattr(op, "operands"):
        return value.index
    if op.name == "arith.constant":
        return op.properties["value"].value.data
    return op.name, value.type, op.properties.get("dim"), *map(expression, op.operands)


def meanings(text):
    return [
        (
            linalg.indexing_maps(op),
            linalg.iterator_types(op),
            expression(terminator(body_of(op)).operands[0]),
        )
        for op in parse(text).walk()
        if op.name in linalg.STRUCTURED_OPS
    ]


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs mlir-opt-22")
def test_table_agrees_with_upstream():
    functions = [*(text for name in NAMED_OPS for text in variants(name)), *elementwise_variants()]
    text = "\n".join(f"func.func @f{k}{body}" for k, body in enumerate(functions))
    command = ["mlir-opt-22", "--linalg-generalize-named-ops"]
    upstream = subprocess.run(command, input=text, text=True, capture_output=True)
    assert upstream.returncode == 0, upstream.stderr
    assert upstream.stdout.count("linalg.generic") == len(functions)
    for body, ours, theirs in zip(functions, meanings(text), meanings(upstream.stdout)):
        assert ours == theirs, body


@pytest.mark.parametrize("name", NAMED_OPS)
def test_conversion_keeps_meaning(name):
    text = f"func.func @main{variants(name)[0]}"
    before, after = parse(text), parse(text)
    to_te.convert(after)
    random = np.random.default_rng(0)
    arguments = [
        np.array(random.integers(1, 9, shape_of(value))).astype(numpy_type(element_name(value)))
        for value in body_of(before.body.block.first_op).args
    ]
    expected, found = (interpret(module, "main")(*arguments) for module in (before, after))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_boolean_product_is_an_or_of_ands():
    body = implicit_body("linalg.matmul", [i1, i1], [i1], {})
    assert [op.name for op in body.ops] == ["arith.andi", "arith.ori", "linalg.yield"]


@pytest.mark.parametrize(
    ("name", "inputs", "output", "message"),
    [
        ("linalg.exp", [i32], i32, "cannot apply 'exp' to i32"),
        ("linalg.sub", [i1, i1], i1, "cannot apply 'sub' to i1, i1"),
        ("linalg.add", [f32, f32], f16, "computes f32, but its output holds f16"),
        ("linalg.copy", [bf16], f16, "cannot cast bf16 to f16"),
        ("linalg.matmul", [f32], f32, "needs 2 inputs"),
        ("linalg.elementwise", [f32], f32, "no elementwise kind"),
    ],
)
def test_senseless_types_are_refused(name, inputs, output, message):
    with pytest.raises(ValueError, match=message):
        implicit_body(name, inputs, [output], {})
