"""The signal dialect. A signal is a tensor of rank 1.

%loud = signal.gain %x by 2.0 : tensor<100xf32>
%smooth = signal.fir %loud with %taps : tensor<100xf32>, tensor<3xf32>
"""

from xdsl.dialects.builtin import FloatAttr, TensorType, f32
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    irdl_to_attr_constraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

_SIGNAL = VarConstraint("Signal", irdl_to_attr_constraint(TensorType))


@irdl_op_definition
class GainOp(IRDLOperation):
    """Multiplies each sample by a constant. Its syntax is written in Python."""

    name = "signal.gain"
    input = operand_def(_SIGNAL)
    factor = prop_def(FloatAttr)
    result = result_def(_SIGNAL)
    traits = traits_def(Pure())

    def __init__(self, input: SSAValue, factor: float) -> None:
        properties = {"factor": FloatAttr(factor, f32)}
        super().__init__(operands=[input], properties=properties, result_types=[input.type])

    @classmethod
    def parse(cls, parser: Parser) -> "GainOp":
        operand = parser.parse_unresolved_operand()
        parser.parse_keyword("by")
        factor = parser.parse_float()
        parser.parse_punctuation(":")
        return cls(parser.resolve_operand(operand, parser.parse_type()), factor)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.input)
        printer.print_string(f" by {self.factor.value.data:#.9g} : ")
        printer.print_attribute(self.input.type)

    def verify_(self) -> None:
        _require_signals(self)


@irdl_op_definition
class FirOp(IRDLOperation):
    """A causal filter: `result[t]` is the sum of `taps[k] * input[t - k]`, from silence."""

    name = "signal.fir"
    input = operand_def(_SIGNAL)
    taps = operand_def(TensorType)
    result = result_def(_SIGNAL)
    traits = traits_def(Pure())
    assembly_format = "$input `with` $taps attr-dict `:` type($input) `,` type($taps)"

    def verify_(self) -> None:
        _require_signals(self)


def _require_signals(op: IRDLOperation) -> None:
    for type in op.operand_types:
        if not isinstance(type, TensorType) or (type.get_num_dims(), type.element_type) != (1, f32):
            raise VerifyException(f"a signal is f32 and has rank 1, unlike {type}")


Signal = Dialect("signal", [GainOp, FirOp])
