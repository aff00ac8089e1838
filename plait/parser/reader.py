"""The automaton's reductions: a method for each rule that makes a type or an attribute.

An op is left as its written parts, for the builder. Reductions run bottom-up, so at this point
its regions' arguments have no types yet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute

from plait.dialects.attributes import (
    ELIDED,
    TOKEN,
    Elements,
    ElementsAttr,
    Elided,
    KeywordAttr,
    OpaqueType,
    OriginAttr,
)
from plait.dialects.extensions import Extensions
from plait.dialects.verify import MAX_NESTING
from plait.parser import affine, literals, types
from plait.parser.places import PlaceReader
from plait.parser.source import Misread, shorten
from plait.parser.tokens import Blob, Parts, Token
from plait.support.diagnostics import note
from plait.support.origins import Origin

if TYPE_CHECKING:
    from plait.parser.automaton import Automaton

MAX_ALIAS_SIZE = 100_000
"""How many attributes an alias may expand to. Each alias can double the one before it."""

_FLAGS = {
    "arith.fastmath": ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"),
    "arith.overflow": ("nsw", "nuw"),
}


class WrittenOp(NamedTuple):
    results: Token | None
    name: Token
    parts: Any
    origin: Origin | None


class Body(NamedTuple):
    """What stands between `<` and its `>`."""

    text: str
    token: Token


class Reader(PlaceReader):
    """A rule that has no method here gives the list of its parts."""

    def __init__(self, text: str, extensions: Extensions, automaton: Automaton) -> None:
        super().__init__()
        self._text, self._extensions, self._automaton = text, extensions, automaton
        self._extents: dict[int, tuple[int, int]] = {}
        self._signatures: dict[tuple[int, ...], Attribute] = {}
        self._blobs: dict[str, bytes] = {}
        self._unresolved: list[tuple[Token, Elements]] = []

    def absent(self, _: Parts) -> None:
        return None

    def start(self, parts: Parts) -> list[WrittenOp]:
        return [part for part in parts if part]

    def lone_attribute(self, parts: Parts) -> Attribute:
        return parts[0]

    def finish(self) -> None:
        """Locations and resources are defined after their uses, so they are resolved last."""
        self.require_places()
        for key, elements in self._unresolved:
            blob = self._blobs.get(elements.resource or "")
            if blob is None:
                raise Misread(f"the resource {shorten(key)} has no data in this file", key)
            object.__setattr__(elements, "array", literals.read_resource(blob, elements.type, key))

    def operation(self, parts: Parts) -> WrittenOp:
        results, (name, *rest), origin = parts
        return WrittenOp(results, name, rest, origin)

    def foreign_operation(self, parts: Parts) -> WrittenOp:
        results, deferred = parts
        return WrittenOp(results, deferred.name, deferred, None)

    def alias_definition(self, parts: Parts) -> None:
        name, attribute = parts
        if name in self.aliases:
            raise Misread(f"the alias {name} is defined twice", name)
        if name[0] == "!" and not isinstance(attribute, TypeAttribute):
            raise Misread(f"the alias {name} must stand for a type", name)
        depth, size = self._extents[id(attribute)] = self._extent(attribute)
        if depth > MAX_NESTING or size > MAX_ALIAS_SIZE:
            raise Misread(f"the alias {name} expands too far", name)
        self.define_alias(name, attribute)

    def _extent(self, attribute: Attribute) -> tuple[int, int]:
        """The depth and the size of an attribute with its aliases expanded."""
        if id(attribute) in self._extents:
            return self._extents[id(attribute)]
        if isinstance(attribute, OriginAttr):
            # A long chain of calls does no harm, as long as it is only printed through aliases.
            return self._extent(attribute.data.metadata) if attribute.data.metadata else (1, 1)
        inner = [self._extent(child) for child in _children(attribute)]
        return 1 + max((d for d, _ in inner), default=0), 1 + sum(size for _, size in inner)

    def alias(self, parts: Parts) -> Attribute:
        (name,) = parts
        if (attribute := self.aliases.get(name)) is None:
            raise self.undefined(name)
        if isinstance(attribute, OriginAttr) and attribute.data.size > MAX_NESTING:
            raise Misread(f"the alias {name} expands too far", name)
        return attribute

    def scalar_type(self, parts: Parts) -> Attribute:
        return _type(parts[0], types.scalar_type)

    def fixed_type(self, parts: Parts) -> Attribute:
        keyword, *sizes = parts
        return _type(keyword, types.fixed_type, *map(literals.read_integer, sizes))

    def simple_shaped_type(self, parts: Parts) -> Attribute:
        return _type(parts[0], types.simple_shaped_type)

    def shaped_type(self, parts: Parts) -> Attribute:
        keyword, sizes, element, *extras = parts
        given = [extra for extra in extras if extra is not None]
        return _type(keyword, types.shaped_type, sizes.value if sizes else "", element, *given)

    def type_alias(self, parts: Parts) -> Attribute:
        if parts[0] == f"!{TOKEN.name}":
            return TOKEN
        return self.dialect_type([parts[0], None]) if "." in parts[0] else self.alias(parts)

    def dialect_type(self, parts: Parts) -> Attribute:
        name, body = parts
        if registered := self._registered(name):
            return registered
        if not self._extensions.allow_unregistered:
            advice = note("--allow-unregistered-dialect keeps it as it is written")
            raise Misread(f"unknown type '{name}'", name, [advice])
        return OpaqueType(f"{name}<{body.text}>" if body else name.value)

    def _registered(self, name: Token) -> Attribute | None:
        """The type or attribute that starts with this name, if it is of a plugin's dialect."""
        with self._automaton.source.blaming(name.start_pos):
            if not self._extensions.dialect(name[1:].partition(".")[0]):
                return None
        parser = import_module("plait.parser.foreign").ForeignParser(self._automaton, name)
        return parser.read_attribute()

    def complex_type(self, parts: Parts) -> Attribute:
        keyword, element = parts
        if not isinstance(element, builtin.IntegerType | builtin.AnyFloat):
            raise Misread(f"a complex number cannot hold {element}", keyword)
        return builtin.ComplexType(element)

    def tuple_type(self, parts: Parts) -> Attribute:
        return builtin.TupleType(builtin.ArrayAttr(parts[0] or ()))

    def signature(self, parts: Parts) -> Attribute:
        """Generic form has one for each op, and most are alike. The entry keeps its key alive."""
        inputs, outputs = parts
        key = (len(inputs), *map(id, inputs), *map(id, outputs))
        if (known := self._signatures.get(key)) is None:
            known = self._signatures[key] = builtin.FunctionType.from_lists(inputs, outputs)
        return known

    def unit(self, _: Parts) -> Attribute:
        return builtin.UnitAttr()

    def boolean(self, parts: Parts) -> Attribute:
        return builtin.BoolAttr.from_bool(parts[0] == "true")

    def number(self, parts: Parts) -> Attribute:
        return literals.read_number(*parts)

    def string(self, parts: Parts) -> Attribute:
        return builtin.StringAttr(literals.read_string(parts[0]))

    def symbol(self, parts: Parts) -> Attribute:
        root, *nested = (literals.read_string(part, 1) for part in parts)
        return builtin.SymbolRefAttr(root, nested)

    def array(self, parts: Parts) -> Attribute:
        return builtin.ArrayAttr(parts)

    def dictionary(self, parts: Parts) -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}
        for token, value in parts:
            key = literals.read_string(token)
            if not key or key in entries:
                raise Misread(f"the key {token} is {'repeated' if key else 'empty'}", token)
            entries[key] = builtin.UnitAttr() if value is None else value
        return entries

    def dictionary_attribute(self, parts: Parts) -> Attribute:
        return builtin.DictionaryAttr(parts[0])

    def angled(self, parts: Parts) -> Body:
        return Body(self._text[parts[0].end_pos : parts[-1].start_pos].strip(), parts[0])

    def keyword(self, parts: Parts) -> Attribute:
        mnemonic, body = parts
        registered = self._registered(mnemonic)
        return registered or keyword_attribute(mnemonic[1:], body or Body("", mnemonic))

    def strided(self, parts: Parts) -> Attribute:
        def read(token: Token) -> int | None:
            return None if token == "?" else literals.read_integer(token)

        strides, offset = parts
        return builtin.StridedLayoutAttr(list(map(read, strides)), read(offset) if offset else 0)

    def dense_array(self, parts: Parts) -> Attribute:
        keyword, element, row = parts
        if str(element) not in ("i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"):
            raise Misread(f"an array cannot hold {element}", keyword)
        numbers = literals.read_row(row, element).tolist() if row else []
        return builtin.DenseArrayBase.from_list(element, numbers)

    def elements(self, parts: Parts) -> ElementsAttr:
        (keyword, data), type = parts
        if keyword.type == "DENSE":
            return ElementsAttr(Elements(type, literals.read_dense(data, type, keyword)))
        if data == ELIDED:
            literals.constant_layout(type, keyword)
            return ElementsAttr(Elided(type, self._automaton.source.location(keyword)))
        elements = Elements(type, np.empty(0), literals.read_string(data))
        self._unresolved.append((data, elements))
        return ElementsAttr(elements)

    def memref_global(self, parts: Parts) -> Parts:
        """The initial value is written without its type, which follows from the memref's."""
        *head, name, type, initial, attributes = parts
        if isinstance(initial, list):
            shape, element = literals.constant_layout(type, name)
            initial = self.elements([initial, builtin.TensorType(element, shape)])
        elif initial:
            initial = builtin.UnitAttr()
        return [*head, name, type, initial, attributes]

    def resource_entry(self, parts: Parts) -> tuple[Token, Any]:
        """A blob becomes its alignment and its data."""
        key, value = parts
        if isinstance(value, Blob):
            value = literals.read_blob(value, stop=4), literals.read_blob(value, start=4)
        return key, value

    def resource_section(self, parts: Parts) -> None:
        for key, value in _table(_table(parts, "dialect_resources"), "builtin"):
            if not isinstance(value, tuple) or not _is_alignment(value[0]):
                message = "a resource is hexadecimal, and starts with its alignment in four bytes"
                raise Misread(message, key)
            self._blobs[literals.read_string(key)] = value[1]

    def term(self, parts: Parts) -> affine.Term:
        operator = parts.pop(len(parts) - 2)
        return affine.Term.of(operator, *parts)

    def map_body(self, parts: Parts) -> Attribute:
        (dims, symbols), terms = parts
        return builtin.AffineMapAttr(affine.named_map(dims, symbols or [], terms))

    def affine_map(self, parts: Parts) -> Attribute:
        return parts[0]

    def affine_set(self, parts: Parts) -> Attribute:
        (dims, symbols), *constraints = parts
        return builtin.AffineSetAttr(affine.named_set(dims, symbols or [], constraints))


def keyword_attribute(mnemonic: str, body: Body) -> KeywordAttr:
    """Sets of flags get one spelling each, so that equal sets are equal attributes."""
    if mnemonic not in _FLAGS:
        return KeywordAttr((mnemonic, body.text))
    flags, given = _FLAGS[mnemonic], {flag.strip() for flag in body.text.split(",")}
    known = ("none", *flags, *(["fast"] if mnemonic == "arith.fastmath" else []))
    if unknown := sorted(given.difference(known)):
        message = f"unknown flag '{shorten(unknown[0])}': expected {', '.join(known)}"
        raise Misread(message, body.token)
    if "fast" in given or ("fast" in known and given.issuperset(flags)):
        return KeywordAttr((mnemonic, "fast"))
    return KeywordAttr((mnemonic, ",".join(flag for flag in flags if flag in given) or "none"))


def _type(first: Token, build: Callable[..., Attribute], *rest: object) -> Attribute:
    try:
        return build(first.value, *rest)
    except ValueError as error:
        raise Misread(str(error), first) from None


def _is_alignment(prefix: bytes) -> bool:
    return len(prefix) == 4 and int.from_bytes(prefix, "little").bit_count() <= 1


def _table(entries: Parts, name: str) -> Parts:
    """The entries of the resource tables with this name."""
    return [e for key, table in entries if key == name and isinstance(table, list) for e in table]


def _children(attribute: Attribute) -> Iterable[Attribute]:
    match attribute:
        case builtin.ArrayAttr():
            return attribute.data
        case builtin.DictionaryAttr():
            return attribute.data.values()
        case ParametrizedAttribute():
            return attribute.parameters
        case _:
            return ()
