"""Verifies a module in one pass: each op, its types, dominance and symbol references."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from plait.dialects.base import TableOp, UnregisteredOp, invalid, location_of, require, unsupported
from plait.dialects.func import check_call, function_type
from plait.dialects.gpu import launched, space_of
from plait.dialects.gpu_ops import check_kernel_call
from plait.dialects.scalars import is_foreign, scalar_name
from plait.dialects.shapes import DYNAMIC, element_of, shape_of
from plait.dialects.signature import expect_types
from plait.dialects.structure import ancestors, inner_ops, symbol
from plait.support.diagnostics import nearest, note
from plait.support.errors import VerifyError

MAX_NESTING = 100
"""Passes and printers recurse over regions."""

_REFERENCES = {
    # The property that holds the symbol, and the op that must define it.
    "func.call": ("callee", "func.func"),
    "func.constant": ("value", "func.func"),
    "memref.get_global": ("name", "memref.global"),
    "gpu.launch_func": ("kernel", "gpu.module"),
}


def verify(module: Operation) -> None:
    """Raise a located VerifyError for the first thing that is wrong in the module."""
    verifier = _Verifier()
    verifier.visit(module, set(), 0)
    for reference in verifier.references:
        verifier.resolve(reference)


class _Verifier:
    def __init__(self) -> None:
        self.references: list[Operation] = []
        self._symbols: dict[Operation, dict[str, Operation]] = {}
        self._sound_types: dict[int, Attribute] = {}

    def visit(self, op: Operation, visible: set[SSAValue], depth: int) -> None:
        for position, operand in enumerate(op.operands):
            if operand not in visible:
                name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
                raise invalid(op, f"uses {name} where its definition does not reach")
        blocks = [block for region in op.regions for block in region.blocks]
        self._check_types(op, op.result_types)
        for block in blocks:
            self._check_types(op, block.arg_types)
        self._check_op(op)
        if not blocks:
            return
        if depth > MAX_NESTING:
            raise unsupported(op, f"it is nested more than {MAX_NESTING} deep")
        scope = set() if op.has_trait(IsolatedFromAbove, value_if_unregistered=False) else visible
        for region in op.regions:
            defined = [v for block in region.blocks for v in self._visit_block(block, scope, depth)]
            scope.difference_update(defined)

    def _visit_block(self, block: Block, visible: set[SSAValue], depth: int) -> list[SSAValue]:
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        in_module = cast(Operation, block.parent_op()).name.endswith(".module")
        for op in block.ops:
            if (op.next_op or in_module) and op.has_trait(
                IsTerminator, value_if_unregistered=False
            ):
                raise invalid(op, "must be the last op in the body that it ends")
            self.visit(op, visible, depth + 1)
            defined += op.results
            visible.update(op.results)
        return defined

    def _check_op(self, op: Operation) -> None:
        if isinstance(op, TableOp):
            require(not op.successors, op, "takes no successors")
            if op.name.endswith(".func") and "function_type" in op.properties:
                self._check_types(op, [op.properties["function_type"]])
            op.verify_()
            if op.name == "memref.global":
                self._check_types(op, [op.properties["type"]])
        elif isinstance(op, builtin.ModuleOp):
            blocks = [len(region.blocks) for region in op.regions]
            plain = blocks == [1] and not (op.operands or op.results or op.body.block.args)
            require(plain, op, "needs one block, and no operands, results or block arguments")
        elif not isinstance(op, UnregisteredOp):
            try:
                op.verify(verify_nested_ops=False)
            except VerifyException as error:
                raise invalid(op, f"does not verify: {error.args[0]}") from error
        if op.name.endswith(".module"):
            self._symbols[op] = _symbols_in(op)
        elif op.name in _REFERENCES:
            self.references.append(op)

    def _check_types(self, op: Operation, types: Iterable[Attribute]) -> None:
        # Keyed by identity, since hashing a shaped type costs as much as checking it.
        for value_type in types:
            if id(value_type) not in self._sound_types:
                _check_type(op, value_type)
                self._sound_types[id(value_type)] = value_type

    def resolve(self, op: Operation) -> None:
        key, kind = _REFERENCES[op.name]
        table = next((self._symbols[m] for m in ancestors(op) if m in self._symbols), {})
        target = _look_up(op, symbol(op, key), kind, table)
        if op.name == "func.call":
            check_call(op, function_type(target))
        elif op.name == "gpu.launch_func":
            check_kernel_call(op, _look_up(op, launched(op)[1], "gpu.func", self._symbols[target]))
        else:
            declared = function_type(target) if kind == "func.func" else target.properties["type"]
            expect_types(op, "a result", op.results, [declared])


def _look_up(op: Operation, name: str, kind: str, table: dict[str, Operation]) -> Operation:
    if (target := table.get(name)) is None or target.name != kind:
        alike = [known for known, definition in table.items() if definition.name == kind]
        message = f"'{op.name}' op refers to @{name}, but no '{kind}' has that name"
        raise VerifyError(message, location_of(op), nearest(name, alike))
    return target


def _symbols_in(module: Operation) -> dict[str, Operation]:
    symbols: dict[str, Operation] = {}
    for op in inner_ops(module):
        name = op.get_attr_or_prop("sym_name")
        if isinstance(name, builtin.StringAttr):
            first = symbols.setdefault(name.data, op)
            if first is not op:
                earlier = note("it is first defined here", location_of(first))
                raise VerifyError(f"@{name.data} is defined twice", location_of(op), [earlier])
    return symbols


def _check_type(op: Operation, checked: Attribute) -> None:
    if isinstance(checked, builtin.FunctionType):
        for part in (*checked.inputs, *checked.outputs):
            _check_type(op, part)
        return
    if "." in checked.name or is_foreign(element_of(checked)):
        return  # Only that dialect's ops look into its type.
    if scalar_name(element_of(checked)) is None:
        raise unsupported(op, f"plait has no element type {element_of(checked)}")
    shape = shape_of(checked)
    if isinstance(checked, builtin.VectorType):
        scalable = cast(builtin.VectorType, checked).get_num_scalable_dims()
        if scalable or min(shape, default=1) < 1:
            raise unsupported(op, f"{checked} does not have a fixed, positive size")
    if any(size < 0 and size != DYNAMIC for size in shape):
        raise invalid(op, f"has a negative size in {checked}")
    space = checked.memory_space if isinstance(checked, builtin.MemRefType) else None
    if str(space).startswith("#gpu.address_space") and space_of(checked) is None:
        raise invalid(op, f"needs the address space global, workgroup or private in {checked}")
    layout = checked.layout if isinstance(checked, builtin.MemRefType) else None
    if isinstance(layout, builtin.StridedLayoutAttr) and len(layout.strides) != len(shape):
        raise invalid(op, f"needs a stride for each dimension of {checked}")
    if isinstance(layout, builtin.AffineMapAttr) and layout.data.num_dims != len(shape):
        raise invalid(op, f"needs a layout map of each dimension of {checked}")
