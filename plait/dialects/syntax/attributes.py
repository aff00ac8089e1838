"""Writes types and attributes, and collects the aliases and resources that they refer to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from plait.dialects.adoption import own_attribute
from plait.dialects.attributes import ELIDED, Elements, ElementsAttr, OriginAttr
from plait.dialects.shapes import element_of
from plait.dialects.syntax.affine import map_text, set_text
from plait.dialects.syntax.literals import (
    blob_text,
    dense_text,
    identifier,
    is_splat,
    number_text,
    quoted,
    storage_type,
)
from plait.dialects.syntax.places import PlaceWriter


class AttributeWriter:
    def __init__(self, local_scope: bool = False, elide_above: int | None = None) -> None:
        self.local_scope, self._elide_above = local_scope, elide_above
        self.places = PlaceWriter(self.text)
        self._aliases: dict[str, dict[str, str]] = {"map": {}, "set": {}}
        self._resources: dict[str, np.ndarray] = {}

    def preamble(self) -> list[str]:
        """The lines that define the aliases used so far."""
        return [
            f"{alias} = affine_{kind}<{body}>"
            for kind, aliases in self._aliases.items()
            for body, alias in aliases.items()
        ]

    def appendix(self) -> list[str]:
        """The lines that hold the locations and the resources used so far."""
        if not self._resources:
            return self.places.definitions()
        entries = ",\n".join(
            f"      {identifier(key)}: {blob_text(array)}" for key, array in self._resources.items()
        )
        return [
            *self.places.definitions(),
            "",
            "{-#",
            "  dialect_resources: {",
            "    builtin: {",
            entries,
            "    }",
            "  }",
            "#-}",
        ]

    def text(self, attribute: Attribute) -> str:
        match attribute:
            case builtin.IntegerType() | builtin.IndexType():
                return str(attribute)
            case builtin.TensorType():
                return self._shaped("tensor", attribute, attribute.encoding)
            case builtin.MemRefType():
                return self._shaped("memref", attribute, attribute.layout, attribute.memory_space)
            case builtin.FunctionType():
                return self.signature(attribute.inputs.data, attribute.outputs.data)
            case builtin.IntegerAttr() if attribute.type == builtin.i1:
                return self.scalar(attribute)
            case builtin.IntegerAttr() | builtin.FloatAttr():
                return f"{self.scalar(attribute)} : {attribute.type}"
            case builtin.StringAttr():
                return quoted(attribute.data)
            case builtin.SymbolRefAttr():
                path = (attribute.root_reference, *attribute.nested_references)
                return "::".join(f"@{identifier(name.data)}" for name in path)
            case builtin.ArrayAttr():
                return f"[{', '.join(map(self.short, attribute.data))}]"
            case builtin.DictionaryAttr():
                return self.dictionary(attribute.data) or "{}"
            case builtin.DenseArrayBase():
                return self._dense_array(attribute)
            case builtin.AffineMapAttr():
                return self._alias("map", map_text(attribute.data))
            case builtin.AffineSetAttr():
                return self._alias("set", set_text(attribute.data))
            case ElementsAttr():
                return f"{self.elements(attribute.data)} : {self.text(attribute.data.type)}"
            case builtin.DenseIntOrFPElementsAttr() if (
                own := own_attribute(attribute)
            ) != attribute:
                return self.text(own)
            case OriginAttr():
                return f"loc({self.places.spelt(attribute.data)})"
            case builtin.UnrankedMemRefType():
                present = _present(attribute.element_type, attribute.memory_space)
                return f"memref<*x{', '.join(map(self.short, present))}>"
            case builtin.TupleType():
                return f"tuple<{self.joined(attribute.types)}>"
            case _:
                return str(attribute)

    def short(self, attribute: Attribute) -> str:
        """The text without a type that goes without saying."""
        if isinstance(attribute, builtin.IntegerAttr) and attribute.type == builtin.i64:
            return self.scalar(attribute)
        return self.text(attribute)

    def scalar(self, attribute: builtin.IntegerAttr | builtin.FloatAttr) -> str:
        value = attribute.value.data
        if attribute.type == builtin.i1:
            return "true" if value else "false"
        if isinstance(attribute, builtin.IntegerAttr):
            return str(value)
        return number_text((storage_type(attribute.type) or np.dtype(float)).type(value))

    def joined(self, attributes: Iterable[Attribute]) -> str:
        return ", ".join(map(self.text, attributes))

    def results(self, types: Sequence[Attribute]) -> str:
        """What follows `->`."""
        bare = len(types) == 1 and not isinstance(types[0], builtin.FunctionType)
        return self.joined(types) if bare else f"({self.joined(types)})"

    def signature(self, inputs: Sequence[Attribute], outputs: Sequence[Attribute]) -> str:
        return f"({self.joined(inputs)}) -> {self.results(outputs)}"

    def dictionary(self, entries: Mapping[str, Attribute]) -> str:
        """Nothing, if there are no entries."""
        written = [
            identifier(key)
            + ("" if isinstance(value, builtin.UnitAttr) else f" = {self.text(value)}")
            for key, value in sorted(entries.items())
        ]
        return f"{{{', '.join(written)}}}" if written else ""

    def elements(self, data: Elements) -> str:
        """Constant data, without its type."""
        if data.resource == ELIDED or self._is_too_large(data.array):
            return f"dense_resource<{ELIDED}>"
        if data.resource is None:
            width = getattr(element_of(data.type), "bitwidth", 64)
            return f"dense<{dense_text(data.array, width)}>"
        # Modules that were parsed apart and then joined may use one key for different data.
        for key in (f"{data.resource}_{n}" if n else data.resource for n in count()):
            held = self._resources.setdefault(key, data.array)
            if held is data.array or held.tobytes() == data.array.tobytes():
                return f"dense_resource<{identifier(key)}>"
        raise AssertionError("the keys never run out")

    def _is_too_large(self, array: np.ndarray) -> bool:
        limit = self._elide_above
        return limit is not None and array.size > limit and not is_splat(array)

    def _alias(self, kind: str, body: str) -> str:
        if self.local_scope:
            return f"affine_{kind}<{body}>"
        aliases = self._aliases[kind]
        return aliases.setdefault(body, f"#{kind}{len(aliases) or ''}")

    def _shaped(self, keyword: str, shaped: Any, *extras: Attribute) -> str:
        sizes = ("?" if size == builtin.DYNAMIC_INDEX else size for size in shaped.get_shape())
        rest = ", ".join(map(self.short, _present(shaped.element_type, *extras)))
        return f"{keyword}<{''.join(f'{size}x' for size in sizes)}{rest}>"

    def _dense_array(self, array: Any) -> str:
        numbers = np.array(array.get_values(), storage_type(array.elt_type))
        listed = ", ".join(map(number_text, numbers))
        return f"array<{array.elt_type}{listed and ': '}{listed}>"


def _present(*attributes: Attribute) -> list[Attribute]:
    return [attribute for attribute in attributes if not isinstance(attribute, builtin.NoneAttr)]
