"""An op under construction, and the values in scope around it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from plait.dialects.adoption import NO_FLAGS
from plait.dialects.attributes import PositionAttr
from plait.dialects.base import OPS, create, int_array, segment_sizes, set_name, unregistered
from plait.dialects.module import Module
from plait.dialects.shapes import INDEX
from plait.dialects.syntax.table import ISOLATED, Syntax, syntax_of
from plait.parser.literals import read_integer
from plait.parser.source import Misread, shorten
from plait.parser.tokens import Parts, Token
from plait.support.diagnostics import Location, nearest

if TYPE_CHECKING:
    from plait.parser.builder import OpBuilder

Argument = Sequence[Any]
"""A name and a type. One that is written with its type has its origin last."""
Entries = Mapping[str, Attribute] | None

_PACK = re.compile(r"(%[\w$.-]+)\s*(?::\s*(\d+))?")
_LONE = re.compile(r"(%[\w$.-]+) =")
_COMMENT = re.compile(r"//.*")
_NO_SYNTAX = Syntax()
_UPSTREAM_CACHE = "linalg.memoized_indexing_maps"


class Scope:
    """The values that may be used, in the order of their definitions."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Token, Sequence[SSAValue]]] = {}

    def define(self, name: str, values: Sequence[SSAValue], at: Token) -> None:
        if "#" in name:
            raise Misread(f"cannot define {name}: '#' selects a result of another op", at)
        if name in self._values:
            raise Misread(f"{name} is defined twice", at, definition=self._values[name][0])
        self._values[name] = at, values
        if not name[1].isdigit():
            for value in values:
                set_name(value, name[1:])

    def use(self, token: Token, type: Attribute | None = None) -> SSAValue:
        name, _, number = token.partition("#")
        if name not in self._values:
            raise Misread(f"undefined value {name}", token, nearest(name, self._values))
        definition, values = self._values[name]
        position = int(number[:20]) if number else 0
        if position >= len(values):
            message = f"{name} has no result #{shorten(number)}: it has {len(values)}"
            raise Misread(message, token, definition=definition)
        value = values[position]
        if type is not None and value.type is not type and value.type != type:
            message = f"{token} is used as {type}, but has the type {value.type}"
            raise Misread(message, token, definition=definition)
        return value

    def __len__(self) -> int:
        return len(self._values)

    def truncate(self, size: int) -> None:
        while len(self._values) > size:
            self._values.popitem()


class Draft:
    """The function for an op's shape fills this in from the op's written parts."""

    def __init__(
        self,
        name: str,
        token: Token,
        location: Location,
        scope: Scope,
        builder: OpBuilder,
    ) -> None:
        self.name, self.token, self.location, self.scope = name, token, location, scope
        self.syntax = syntax_of(name) or _NO_SYNTAX
        self.isolated = name in ISOLATED
        self.operands: list[SSAValue] = []
        self.results: list[Attribute] = []
        self.properties: dict[str, Attribute] = {}
        self.attributes: dict[str, Attribute] = {}
        self.regions: list[Region] = []
        self._builder = builder

    def error(self, message: str) -> Misread:
        return Misread(f"'{self.name}' {message}", self.token)

    def sibling(self, name: str, token: Token) -> Draft:
        """An op that is implied by this one's text."""
        return Draft(name, token, self.location, self.scope, self._builder)

    def values(
        self, tokens: Sequence[Token], types: Sequence[Attribute] | None = None
    ) -> list[SSAValue]:
        if types is None:
            return [self.scope.use(token) for token in tokens]
        if len(tokens) != len(types):
            raise self.error(f"lists {len(tokens)} values, but {len(types)} types for them")
        return [self.scope.use(token, type) for token, type in zip(tokens, types)]

    def indices(self, tokens: Sequence[Token]) -> list[SSAValue]:
        return [self.scope.use(token, INDEX) for token in tokens]

    def mixed(self, key: str, items: Sequence[Token]) -> list[SSAValue]:
        """Stores a list such as `0, %i` as a property, and gives the values in it."""
        static = (builtin.DYNAMIC_INDEX if i.type == "VALUE" else read_integer(i) for i in items)
        self.properties[key] = int_array(static)
        return self.indices([item for item in items if item.type == "VALUE"])

    def applied(self, key: str, parts: Parts, kind: Any = builtin.AffineMapAttr) -> list[SSAValue]:
        """Stores the map or set of `#map(dims)[symbols]` as a property, and gives its operands."""
        attribute, dims, symbols = parts[0], parts[1], parts[2] or []
        if not isinstance(attribute, kind):
            raise self.error(f"needs an {kind.name.replace('_', ' ')}")
        wanted = attribute.data.num_dims, attribute.data.num_symbols
        if wanted != (len(dims), len(symbols)):
            raise self.error(
                f"needs {wanted[0]} dimensions and {wanted[1]} symbols,"
                f" but has {len(dims)} and {len(symbols)}"
            )
        self.properties[key] = attribute
        return self.indices([*dims, *symbols])

    def set_segments(self, *groups: Sequence[SSAValue]) -> None:
        self.operands = [value for group in groups for value in group]
        self.properties.update(segment_sizes(*groups))

    def annotate(self, entries: Entries) -> None:
        """Adds an attribute dictionary, whose inherent entries are properties."""
        for key, value in entries.items() if entries else ():
            inherent = key in self.syntax.inherent or key == "operandSegmentSizes"
            target = self.properties if inherent else self.attributes
            if target.setdefault(key, value) != value:
                raise self.error(f"is given '{key}' twice")

    def add_region(self, written: Parts | None, arguments: Sequence[Argument] = ()) -> None:
        """Adds a region in custom form, where the entry block and the terminator may be implied."""
        if written is None:
            self.regions.append(Region())
            return
        ops, *labelled = written
        if labelled and not ops and arguments:
            raise Misread("the op names this block's arguments, so it has no label", labelled[0][0])
        entry = [(None, arguments, ops)] if ops or not labelled else []
        blocks = self._blocks([*entry, *labelled])
        last = blocks[-1].last_op
        if self.syntax.terminator and not (last and last.has_trait(IsTerminator)):
            blocks[-1].add_op(self._implicit_terminator())
        self.regions.append(Region(blocks))

    def add_generic_region(self, written: Parts) -> None:
        ops, *labelled = written
        self.regions.append(Region(self._blocks([(None, (), ops), *labelled] if ops else labelled)))

    def _blocks(self, written: Iterable[Sequence[Any]]) -> list[Block]:
        scope = Scope() if self.isolated else self.scope
        size, blocks, labels = len(scope), [], set()
        pending = list(written)
        for label, arguments, ops in pending:
            if label in labels:
                raise Misread(f"the block {label} is defined twice", label)
            labels.add(label)
            block = Block(arg_types=[argument[1] for argument in arguments or ()])
            for argument, value in zip(arguments or (), block.args):
                scope.define(argument[0].value, (value,), argument[0])
                if len(argument) > 2:
                    place = self._builder.source.location(argument[0], argument[-1])
                    value.location = cast(Any, PositionAttr(place))
            pending += self._builder.fill(block, ops, scope)
            blocks.append(block)
        scope.truncate(size)
        return blocks

    def _implicit_terminator(self) -> Operation:
        name = self.syntax.terminator
        regions = [Region(Block())] if name == "scf.forall.in_parallel" else []
        return create(name, regions=regions, location=self.location)

    def finish(self) -> Operation:
        for key, default in NO_FLAGS.items():
            if key in self.properties and self.properties[key] == default and self.name in OPS:
                del self.properties[key]
        self.attributes.pop(_UPSTREAM_CACHE, None)
        if self.name == "builtin.module":
            self._check_module()
        known = Module if self.name == "builtin.module" else OPS.get(self.name)
        return (known or unregistered(self.name)).create(
            operands=self.operands,
            result_types=self.results,
            properties=self.properties,
            attributes=self.attributes,
            regions=self.regions,
            location=cast(Any, PositionAttr(self.location)),
        )

    def _check_module(self) -> None:
        blocks = [block for region in self.regions for block in region.blocks]
        if len(self.regions) != 1 or len(blocks) != 1 or blocks[0].args:
            raise self.error("needs one region, of one block with no arguments")
        if self.operands or self.results:
            raise self.error("has no operands or results")
        for key, value in self.properties.items():
            if key not in self.syntax.inherent or not isinstance(value, builtin.StringAttr):
                raise self.error(f"cannot have this value as its property '{key}'")


def bind_results(op: Operation, names: Token, scope: Scope) -> None:
    """Defines the names of `%a, %b:2 =`."""
    if len(op.results) == 1 and (lone := _LONE.fullmatch(names)):
        return scope.define(lone[1], op.results, names)
    packs = [(name, int(size[:20] or 1)) for name, size in _PACK.findall(_COMMENT.sub("", names))]
    named = sum(size for _, size in packs)
    if named != len(op.results) or not all(size for _, size in packs):
        raise Misread(f"'{op.name}' has {len(op.results)} results, but {named} are named", names)
    results, start = tuple(op.results), 0
    for name, size in packs:
        scope.define(name, results[start : start + size], names)
        start += size
