"""Converts between xDSL's versions of upstream's ops and attributes, and plait's own.

A plugin's code may build `xdsl.dialects.arith.AddfOp`, and its ops may hold xDSL's dense constants.
"""

from __future__ import annotations

import re
from typing import Any, cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from plait.dialects.attributes import Elements, ElementsAttr, KeywordAttr, PositionAttr
from plait.dialects.base import OPS, TableOp, set_name
from plait.dialects.extensions import builtin_dialects
from plait.dialects.shapes import element_of
from plait.dialects.syntax.literals import storage_type
from plait.support.diagnostics import Location

NO_FLAGS = {
    "fastmath": KeywordAttr(("arith.fastmath", "none")),
    "overflowFlags": KeywordAttr(("arith.overflow", "none")),
}
"""Properties that say nothing, and are left out."""

_KEYWORD = re.compile(r"#([\w.]+)(?:<(.*)>)?", re.DOTALL)


def adopt(root: Operation) -> None:
    """Make the ops of built-in dialects plait's own, with their attributes and locations."""
    for op in list(root.walk()):
        if isinstance(place := op.location, builtin.FileLineColLoc):
            where = Location(place.filename.data, place.line.data, place.column.data)
            op.location = cast(Any, PositionAttr(where))
        if op.name not in OPS:
            continue
        for entries in (op.properties, op.attributes):
            entries.update({key: own_attribute(value) for key, value in entries.items()})
        for key in [key for key, default in NO_FLAGS.items() if op.properties.get(key) == default]:
            del op.properties[key]
        if not isinstance(op, TableOp) and op.parent:
            _recreate(op)


def _recreate(op: Operation) -> None:
    new = OPS[op.name].create(
        operands=op.operands,
        result_types=op.result_types,
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        successors=op.successors,
        regions=[op.detach_region(region) for region in op.regions],
    )
    names = [result.name_hint for result in op.results]
    Rewriter.replace_op(op, new)
    for result, name in zip(new.results, names):
        set_name(result, name)


def own_attribute(attribute: Attribute) -> Attribute:
    if isinstance(attribute, builtin.ArrayAttr):
        items = [own_attribute(item) for item in attribute.data]
        changed = any(new is not old for new, old in zip(items, attribute.data))
        return builtin.ArrayAttr(items) if changed else attribute
    if isinstance(attribute, builtin.DenseIntOrFPElementsAttr):
        dense = cast(Any, attribute)
        if (dtype := storage_type(element_of(dense.type))) is None:
            return attribute
        flat = np.frombuffer(dense.data.data, np.uint8 if dtype == np.bool_ else dtype)
        array = (flat != 0 if dtype == np.bool_ else flat).reshape(dense.get_shape())
        return ElementsAttr(Elements(dense.type, array))
    if type(attribute).__module__.startswith("xdsl.dialects.") and "." in attribute.name:
        is_ours = attribute.name.partition(".")[0] in builtin_dialects()
        if is_ours and (match := _KEYWORD.fullmatch(str(attribute))):
            return KeywordAttr((match[1], match[2] or ""))
    return attribute


def xdsl_dense(elements: Elements) -> Attribute:
    data = builtin.BytesAttr(np.ascontiguousarray(elements.array).tobytes())
    return builtin.DenseIntOrFPElementsAttr(cast(Any, elements.type), data)
