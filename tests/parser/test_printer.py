"""What the printer does with IR that was built or changed in memory."""

import pytest
from xdsl.dialects import builtin

from plait.dialects.base import set_name
from plait.dialects.syntax.printer import print_module
from plait.parser import parse
from plait.support.errors import PlaitError

PROGRAM = """
func.func @f(%0: f32, %c: i1) -> f32 {
  %a = arith.negf %0 : f32
  %b = arith.negf %a : f32
  %a_1 = arith.negf %b : f32
  %r = scf.if %c -> f32 {
    %r = math.exp %b : f32
    scf.yield %r : f32
  } else {
    %r = math.log %b : f32
    scf.yield %r : f32
  }
  return %r : f32
}
"""


def first(module, name):
    return next(op for op in module.walk() if op.name == name)


def test_names_that_do_not_clash_are_kept():
    printed = str(parse(PROGRAM))
    assert printed.count("%r = ") == 3
    assert "%a_1 = arith.negf %b" in printed
    assert "@f(%arg0: f32, %c: i1)" in printed


def test_a_clash_is_resolved_without_taking_a_later_name():
    module = parse(PROGRAM)
    set_name(first(module, "arith.negf").next_op.results[0], "a")
    assert "%a_2 = arith.negf %a :" in str(module)
    assert "%a_1 = arith.negf %a_2 :" in str(module)


def test_any_name_prints_as_one_that_parses():
    module = parse(PROGRAM)
    set_name(first(module, "arith.negf").results[0], "3 é")
    assert "%_3__ = " in str(parse(str(module)))


def test_an_axis_keeps_its_name_when_its_value_cannot():
    module = parse("""
      func.func @f(%y: index) {
        %t = te.compute "t" (%0 "x", %1 "y") { te.yield %y : index } : tensor<2x2xindex>
        return
      }""")
    assert 'te.compute "t" (%x, %y_1 "y")' in str(module)


def test_a_broken_op_is_printed_in_generic_form():
    module = parse(PROGRAM)
    first(module, "math.exp").operands = []
    assert '%r = "math.exp"() : () -> f32' in str(module)
    assert "%r = math.log %b" in str(module)


def test_an_attribute_is_not_turned_into_a_property():
    module = parse(PROGRAM)
    first(module, "math.exp").attributes["fastmath"] = builtin.UnitAttr()
    assert '"math.exp"(%b) {fastmath}' in str(module)


def test_one_op_prints_alone():
    printed = print_module(first(parse(PROGRAM), "math.exp"))
    assert printed == "%r = math.exp %<undefined b> : f32"


@pytest.mark.parametrize("value", ["0 : i1", "false"])
def test_a_boolean_is_refused_where_a_custom_form_has_a_number(value):
    with pytest.raises(PlaitError, match="an integer"):
        parse(f"""func.func @f(%x: tensor<4xf32>) {{
          %y = "tensor.concat"(%x) <{{dim = {value}}}> : (tensor<4xf32>) -> tensor<4xf32>
          return
        }}""")
