"""The LLVM IR of the functions that a C header declares. They fill a frame, and run the code."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

from llvmlite import ir

from plait.runtime.c_header import BAD_SIZE, NO_MEMORY, CFunction
from plait.runtime.signature import Signature
from plait.support.arguments import Parameter
from plait.targets.translation import FIRST_ARGUMENT_WORD, Export, Translation

_POINTER, _I8, _I32, _I64 = ir.PointerType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FLOATS = {"f32": ir.FloatType(), "f64": ir.DoubleType()}

Array = tuple[Any, Any]
"""An address, and a count of elements."""


def wrapper(function: CFunction, translation: Translation) -> str:
    module = ir.Module("wrapper", ir.Context())
    _Call(module, function, translation).build()
    _messages(module, f"{function.name}_message", translation)
    return str(module)


def _element(parameter: Parameter) -> ir.Type:
    return _FLOATS.get(parameter.element) or ir.IntType(8 * parameter.dtype.itemsize)


class _Call:
    def __init__(self, module: ir.Module, function: CFunction, translation: Translation) -> None:
        self.module, self.translation = module, translation
        self.signature = Signature(function.parameters, function.results, function.written)
        types = []
        for each in function.parameters:
            types += [_element(each) if each.kind == "scalar" else _POINTER]
            types += [_I64] * each.shape.count(None)
        types += [_POINTER for each in function.results for _ in range(1 + each.shape.count(None))]
        defined = ir.Function(module, ir.FunctionType(_I32, types), function.name)
        self.b: Any = ir.IRBuilder(defined.append_basic_block("entry"))
        self.given: Iterator[Any] = iter(defined.args)

    def build(self) -> None:
        b, signature, translation = self.b, self.signature, self.translation
        arguments, sizes = self._arguments()
        outs = [
            [next(self.given) for _ in range(1 + r.shape.count(None))] for r in signature.results
        ]
        words = [*(address for address, _ in arguments), *sizes]
        words += (outs[position][0] for position, _, _ in signature.static_results)
        layout = ir.ArrayType(_I64, FIRST_ARGUMENT_WORD + len(words) + signature.returned_words)
        frame = self._slot(layout)
        b.store(ir.Constant(layout, None), frame)
        for position, word in enumerate(words, FIRST_ARGUMENT_WORD):
            b.store(word, self._at(frame, _I64(position), _I64))
        dynamic = [out for out, result in zip(outs, signature.results) if None in result.shape]
        for out in dynamic:
            b.store(ir.Constant(_POINTER, None), out[0])
        for size in sizes:
            with b.if_then(b.icmp_signed("<", size, _I64(0))):
                b.ret(_I32(BAD_SIZE))

        workers = _I64(translation.threads - 1)
        status = self._call("plait_set_up", _I32, workers, *self._export(translation.initializer))
        with b.if_then(b.icmp_signed("!=", status, _I32(0))):
            b.ret(status)
        status = self._call("plait_run", _I32, frame, *self._export(translation.entry))
        with b.if_then(b.icmp_signed("!=", status, _I32(0))):
            self._finish(frame, status)

        results = list(self._results(frame, FIRST_ARGUMENT_WORD + len(words), outs, dynamic))
        for position, spare in signature.extended_arguments:
            self._extend(arguments[position], signature.parameters[position], spare)
        for position, spare in signature.extended_results:
            self._extend(results[position], signature.results[position], spare)
        self._finish(frame, _I32(0))

    def _arguments(self) -> tuple[list[Array], list[Any]]:
        arrays, sizes = list[Array](), []
        for each in self.signature.parameters:
            address = next(self.given)
            if each.kind == "scalar":
                self.b.store(address, address := self._slot(address.type))
            shape = [next(self.given) if size is None else _I64(size) for size in each.shape]
            sizes += (size for size, declared in zip(shape, each.shape) if declared is None)
            arrays.append((address, reduce(self.b.mul, shape, _I64(1))))
        return arrays, sizes

    def _results(
        self, frame: Any, word: int, outs: list[list[Any]], dynamic: list[list[Any]]
    ) -> Iterator[Array]:
        """A result of dynamic size is copied to memory that the caller can free."""
        b = self.b
        for result, (address, *size_outs) in zip(self.signature.results, outs):
            count = reduce(
                b.mul, (_I64(size) for size in result.shape if size is not None), _I64(1)
            )
            if size_outs:
                for offset, out in enumerate(size_outs, 1):
                    size = b.load(self._at(frame, _I64(word + offset), _I64), typ=_I64)
                    b.store(size, out)
                    count = b.mul(count, size)
                held = b.load(self._at(frame, _I64(word), _I64), typ=_POINTER)
                size = b.mul(count, _I64(result.dtype.itemsize))
                copy = self._call("plait_duplicate", _POINTER, held, size)
                with b.if_then(b.icmp_unsigned("==", copy, ir.Constant(_POINTER, None))):
                    for out in dynamic:
                        self._call("free", ir.VoidType(), b.load(out[0], typ=_POINTER))
                        b.store(ir.Constant(_POINTER, None), out[0])
                    self._finish(frame, _I32(NO_MEMORY))
                b.store(copy, address)
                address, word = copy, word + 1 + len(size_outs)
            yield address, count

    def _extend(self, array: Array, parameter: Parameter, spare: int) -> None:
        """Fill each element's spare bits as its type says."""
        b, (address, count), element = self.b, array, _element(parameter)
        before, (test, body, done) = b.block, (b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        position = b.phi(_I64)
        position.add_incoming(_I64(0), before)
        b.cbranch(b.icmp_signed("<", position, count), body, done)
        b.position_at_end(body)
        cell = self._at(address, position, element)
        back = b.ashr if parameter.dtype.kind == "i" else b.lshr
        b.store(back(b.shl(b.load(cell, typ=element), element(spare)), element(spare)), cell)
        position.add_incoming(b.add(position, _I64(1)), body)
        b.branch(test)
        b.position_at_end(done)

    def _finish(self, frame: Any, status: Any) -> None:
        self._call("plait_free_all", ir.VoidType(), frame)
        self.b.ret(status)

    def _export(self, export: Export | None) -> tuple[Any, Any]:
        if export is None:
            return ir.Constant(_POINTER, None), _I64(0)
        declared: Any = ir.Function(
            self.module, ir.FunctionType(ir.VoidType(), [_POINTER]), export.symbol
        )
        declared.type = _POINTER
        return declared, _I64(export.arena_bytes)

    def _call(self, name: str, result: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        callee = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.b.call(callee, arguments)

    def _slot(self, type: ir.Type) -> Any:
        slot = self.b.alloca(type)
        slot.type = _POINTER
        return slot

    def _at(self, address: Any, position: Any, element: ir.Type) -> Any:
        return self.b.gep(address, [position], source_etype=element)


def _messages(module: ir.Module, name: str, translation: Translation) -> None:
    texts = {0: "success", NO_MEMORY: "out of memory", BAD_SIZE: "a size is negative"}
    for status, failure in enumerate(translation.failures, 1):
        texts[status] = f"{failure.location}: " * bool(failure.location) + failure.message
    function = ir.Function(module, ir.FunctionType(_POINTER, [_I32]), name)
    b: Any = ir.IRBuilder(function.append_basic_block("entry"))
    cases = b.switch(function.args[0], unknown := b.append_basic_block())
    for status, text in [*texts.items(), (None, "unknown status")]:
        data = bytearray(text.encode(errors="replace") + b"\0")
        variable: Any = ir.GlobalVariable(module, ir.ArrayType(_I8, len(data)), f"message.{status}")
        variable.initializer = ir.Constant(variable.value_type, data)
        variable.linkage, variable.global_constant, variable.type = "private", True, _POINTER
        b.position_at_end(unknown if status is None else b.append_basic_block())
        if status is not None:
            cases.add_case(status, b.block)
        b.ret(variable)
