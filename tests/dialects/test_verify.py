"""The verifier finds what no text can express, and whatever it accepts is safe to convert."""

import contextlib
import random
from pathlib import Path

import pytest
from xdsl.dialects import builtin

from plait.dialects.base import clone, int_array
from plait.dialects.extensions import Extensions
from plait.dialects.shapes import DYNAMIC
from plait.dialects.verify import verify
from plait.parser import parse
from plait.support.errors import VerifyError
from plait.transforms import to_te

PROGRAMS = sorted((Path(__file__).parents[1] / "to_te" / "programs").glob("*.mlir"))
BRANCH = """
func.func @main(%c: i1, %x: f32) -> f32 {
  scf.if %c {
    %inner = arith.negf %x : f32
  }
  %first = arith.negf %x : f32
  %second = arith.negf %first : f32
  return %second : f32
}
func.func @other(%y: f32) {
  %foreign = arith.negf %y : f32
  return
}
"""


@pytest.mark.parametrize("name", ["inner", "first", "second", "foreign"])
def test_a_definition_must_dominate_its_use(name):
    module = parse(BRANCH)
    values = {value.name_hint: value for op in module.walk() for value in op.results}
    values["first"].owner.operands[0] = values[name]
    with pytest.raises(VerifyError, match=f":6:.*uses %{name} where its definition does not reach"):
        verify(module)


def mutate(module, rng):
    """Damage one op's operands, result types or properties."""
    ops = list(module.walk())[1:]
    op = rng.choice(ops)
    values = [value for other in ops for value in (*other.operands, *other.results)]
    attributes = [attribute for other in ops for attribute in other.properties.values()]
    operands, key = list(op.operands), rng.choice(sorted(op.properties) or [None])
    match rng.randrange(6):
        case 0:
            op.operands = operands[:-1]
        case 1:
            operands[(at := rng.randint(0, len(operands))) : at + 1] = [rng.choice(values)]
            op.operands = operands
        case 2 if op.results:
            op.results[0]._type = rng.choice(values).type
        case 3 if key:
            del op.properties[key]
        case 4 if key:
            op.properties[key] = rng.choice([*attributes, builtin.UnitAttr()])
        case 5 if key and isinstance(op.properties[key], builtin.DenseArrayBase):
            entries = list(op.properties[key].get_values()) or [0]
            entries[rng.randrange(len(entries))] = rng.choice([-1, 0, 1, 2, 9, DYNAMIC])
            op.properties[key] = int_array(entries)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_damaged_programs_are_refused_or_convert(path):
    rng, accepted = random.Random(0), 0
    for case in path.read_text().split("// -----\n"):
        original = parse(case)
        for _ in range(40):
            module = clone(original)
            mutate(module, rng)
            with contextlib.suppress(VerifyError):
                verify(module)
                to_te.convert(module)
                accepted += 1
                try:
                    verify(module)
                except VerifyError as error:
                    pytest.fail(f"the conversion left invalid IR: {error}")
    assert accepted


def test_a_foreign_element_has_no_bits_to_cast():
    source = """func.func @main(%t: tensor<4x!foo.bar>) {
      %bits = tensor.bitcast %t : tensor<4x!foo.bar> to tensor<4xi32>
      return
    }"""
    with pytest.raises(VerifyError, match=r"cannot cast !foo\.bar to i32"):
        parse(source, extensions=Extensions(allow_unregistered=True))
