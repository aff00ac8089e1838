"""The custom form of every op, by name.

A regular form is one `_format` row, and needs nothing else. An irregular one is a `_shape` row,
which names a rule of the parser's grammar, its builder there, and its writer in this package.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap

from plait.dialects.base import OPS
from plait.dialects.linalg import MATMULS
from plait.dialects.linalg_named import named_maps
from plait.dialects.shapes import element_of, is_ranked, rank_of
from plait.dialects.syntax.formats import Element, flatten, parse_format

Inference = Callable[[Sequence[Any]], Sequence[Attribute]]
"""From operand types to result types. Raises `ValueError`, saying what the operands should be."""


@dataclass(frozen=True)
class Syntax:
    shape: str = ""
    format: tuple[Element, ...] = ()
    inherent: frozenset[str] = frozenset()
    """The names that are properties, even when they are written among the attributes."""
    groups: tuple[str, ...] = ()
    """The format's operand groups, in the op's order."""
    segmented: bool = False
    infer: Inference | None = None
    terminator: str = ""
    """What ends a block that is written without a terminator."""


SYNTAX: dict[str, Syntax] = {}


def _add(names: str, syntax: Syntax) -> None:
    """A name without a dot is in the dialect of the name before it."""
    dialect = ""
    for name in names.split():
        dialect = name.partition(".")[0] if "." in name else dialect
        SYNTAX[name if "." in name else f"{dialect}.{name}"] = syntax


def _shape(names: str, shape: str, inherent: str = "", terminator: str = "") -> None:
    _add(names, Syntax(shape, inherent=frozenset(inherent.split()), terminator=terminator))


def _format(
    names: str,
    text: str,
    infer: Inference | None = None,
    *,
    inherent: str = "",
    order: str = "",
    segmented: bool = False,
    terminator: str = "",
) -> None:
    elements = parse_format(text)
    shown = {e.names[0] for e in flatten(elements) if e.role == "property"}
    groups = order.split() or [e.names[0] for e in flatten(elements) if e.has_operands]
    properties = frozenset(shown.union(inherent.split()))
    _add(names, Syntax("", elements, properties, tuple(groups), segmented, infer, terminator))


def _index(_: Sequence[Any]) -> list[Attribute]:
    return [builtin.IndexType()]


def _like(*positions: int) -> Inference:
    return lambda types: [types[position] for position in positions]


def _element(types: Sequence[Any]) -> list[Attribute]:
    if not isinstance(types[0], builtin.ShapedType):
        raise ValueError("needs a ranked tensor or memref")
    return [element_of(types[0])]


def _truth(types: Sequence[Any]) -> list[Attribute]:
    match types[0]:
        case builtin.VectorType() as vector:
            return [builtin.VectorType(builtin.i1, vector.shape, vector.scalable_dims)]
        case builtin.TensorType() as tensor:
            return [builtin.TensorType(builtin.i1, tensor.shape, tensor.encoding)]
        case _:
            return [builtin.i1]


def _exchanged(types: Sequence[Any]) -> list[Attribute]:
    return [types[0], builtin.i1]


def _returned(types: Sequence[Any]) -> Sequence[Attribute]:
    if not isinstance(types[0], builtin.FunctionType):
        raise ValueError("needs a function")
    return types[0].outputs.data


_FAST = "(?fastmath$fastmath:fastmath?)"
_OVERFLOW = "(?overflow$overflowFlags:overflow?)"
_ROUND = "(?$roundingmode:rounding?)"
_UNARY = "{} : type(x,result)"
_BINARY = "{} : type(x,y,result)"
_CAST = "{} : type(x) to type(result)"
_SCALED = "{} : type(x), type(y) to type(result)"
_SLICE = "[$static_offsets:mixed] [$static_sizes:mixed] [$static_strides:mixed]"
_HINTS = "alignment nontemporal"

_shape("builtin.module", "module", "sym_name sym_visibility")
_shape(
    "func.func", "function", "sym_name function_type sym_visibility arg_attrs res_attrs no_inline"
)
_format("func.call", "$callee:symbol(%x*) {} : signature", inherent="arg_attrs res_attrs no_inline")
_format("func.call_indirect", "%f(%x*) {} : type(f)", _returned, inherent="arg_attrs res_attrs")
_format("func.constant", "{} $value:symbol : type(result)")
_format(
    "func.return affine.yield scf.yield te.yield memref.alloca_scope.return gpu.return yield",
    "{} (?%x+ : types(x)?)",
)
_format("tensor.yield memref.atomic_yield scf.reduce.return memref.dealloc", "%x {} : type(x)")
_format("cf.assert", "%condition, $msg:string {}")

_shape("arith.constant", "literal", "value")
_shape("arith.select", "select")
_format(
    """arith.addf subf mulf divf remf maximumf minimumf maxnumf minnumf
    math.atan2 copysign powf""",
    f"%x, %y {_FAST} {_BINARY}",
)
_format("arith.addi subi muli shli", f"%x, %y {_OVERFLOW} {_BINARY}")
_format("arith.divsi divui shrsi shrui", f"%x, %y (?exact$isExact:flag?) {_BINARY}")
_format(
    """arith.andi ori xori remsi remui ceildivsi ceildivui floordivsi maxsi maxui minsi minui
    math.ipowi""",
    f"%x, %y {_BINARY}",
)
_format("arith.addui_extended", f"%x, %y {_BINARY}, type(result)")
_format("arith.mulsi_extended mului_extended", "%x, %y {} : type(x,y)", _like(0, 0))
_format("arith.cmpi", "$predicate:cmpi, %x, %y {} : type(x,y)", _truth)
_format("arith.cmpf", f"$predicate:cmpf, %x, %y {_FAST} {{}} : type(x,y)", _truth)
_format(
    """arith.bitcast extsi extui fptosi fptoui sitofp uitofp index_cast index_castui
    tensor.cast bitcast memref.cast memory_space_cast vector.bitcast broadcast""",
    f"%x {_CAST}",
)
_format("arith.extf", f"%x {_FAST} {_CAST}")
_format("arith.truncf", f"%x {_ROUND} {_FAST} {_CAST}")
_format("arith.trunci", f"%x {_OVERFLOW} {_CAST}")
_format("arith.scaling_extf", f"%x, %y {_FAST} {_SCALED}")
_format("arith.scaling_truncf", f"%x, %y {_ROUND} {_FAST} {_SCALED}")
_format(
    """arith.negf math.absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2
    expm1 floor log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc""",
    f"%x {_FAST} {_UNARY}",
)
_format("math.absi ctlz cttz ctpop", f"%x {_UNARY}")
_format("math.isfinite isinf isnan isnormal", "%x {} : type(x)", _truth, inherent="fastmath")
_format("math.sincos", f"%x {_FAST} {{}} : type(x)", _like(0, 0))
_format("math.fma", f"%x, %y, %z {_FAST} {{}} : type(x,y,z,result)")
_format("math.fpowi", f"%x, %y {_FAST} {{}} : type(x,result), type(y)")
_format("math.clampf", f"%x to [%low, %high] {_FAST} {{}} : type(x,low,high,result)")

_FIT = "(?rounding($rounding:fixed_rounding)?) (?saturate$saturate:flag?)"
_format("fixed.constant", "raw($raw:i128) {} : type(result)")
_format("fixed.cast", f"%x {_FIT} {_CAST}")
_format("fixed.neg", f"%x {_FIT} {{}} : signature")
_format("fixed.add sub mul div max min", f"%x, %y {_FIT} {{}} : signature")
_format("fixed.cmp", "$predicate:fixed_cmp, %x, %y {} : signature")

_format("tensor.empty", "(%sizes*) {} : type(result)")
_format("tensor.from_elements vector.create_mask", "%x* {} : type(result)")
_format("tensor.splat", "%x(?[%sizes+]?) {} : type(result)")
_format("tensor.generate", "%sizes* {...} {} : type(result)")
_format("tensor.extract", "%x[%indices*] {} : type(x)", _element)
_format("tensor.insert", "%x into %y[%indices*] {} : type(y,result)")
_format("tensor.dim memref.dim", "{} %x, %axis : type(x)", _index)
_format("tensor.rank memref.rank", "%x {} : type(x)", _index)
_format("tensor.concat", "dim($dim:i64) %x+ {} : signature")
_format("tensor.reshape memref.reshape", "%x(%shape) {} : signature")
_format(
    "tensor.collapse_shape memref.collapse_shape",
    "%x $reassociation:array {} : type(x) into type(result)",
)
_format(
    "tensor.expand_shape memref.expand_shape",
    "%x $reassociation:array output_shape [$static_output_shape:mixed]"
    " {} : type(x) into type(result)",
)
_format("tensor.extract_slice memref.subview", f"%x{_SLICE} {_CAST}", segmented=True)
_format(
    "tensor.insert_slice",
    f"%x into %y{_SLICE} {{}} : type(x) into type(y,result)",
    segmented=True,
)
_format(
    "tensor.parallel_insert_slice",
    f"%x into %y{_SLICE} {{}} : type(x) into type(y)",
    segmented=True,
)
_format(
    "tensor.pad",
    f"%x (?nofold$nofold:flag?) low[$static_low:mixed] high[$static_high:mixed] {{...}} {_CAST}",
    segmented=True,
)
_format(
    "tensor.gather",
    "%x[%indices] gather_dims([$gather_dims:integers]) (?unique$unique:flag?) {} : signature",
)
_format(
    "tensor.scatter",
    "%x into %y[%indices] scatter_dims([$scatter_dims:integers]) (?unique$unique:flag?)"
    " {} : signature",
)

_shape("linalg.generic", "linalg_generic", "indexing_maps iterator_types doc library_call")
_shape("linalg.map", "linalg_map")
_shape("linalg.reduce", "linalg_reduce", "dimensions")
_shape("linalg.transpose", "linalg_transpose", "permutation")
_shape("linalg.broadcast", "linalg_broadcast", "dimensions")
_format("linalg.yield", "%x* {} (?: types(x)?)")
_format("linalg.index", "$dim:i64 {} : type(result)")
_format("linalg.softmax", "{} dimension($dimension:i64) ins(%x : type(x)) outs(%y : type(y)) arrow")
_TILES = (
    "(?outer_dims_perm = [$outer_dims_perm:integers]?) inner_dims_pos = [$inner_dims_pos:integers]"
    " inner_tiles = [$static_inner_tiles:mixed] into %y {} : type(x) -> type(y,result)"
)
_format(
    "linalg.pack",
    f"%x (?padding_value(%padding : type(padding))?) {_TILES}",
    order="x y padding static_inner_tiles",
    segmented=True,
)
_format("linalg.unpack", f"%x {_TILES}", order="x y static_inner_tiles")

_INS, _OUTS = "ins(%x+ : types(x))", "outs(%y+ : types(y))"
_ALONG, _RESULTS = "dimension($dimension:i64)", "(?-> types(result)?)"
_format(
    "tm_tensor.scan",
    f"{_ALONG} inclusive($inclusive:bool) {{}} {_INS} {_OUTS} {{...}} {_RESULTS}",
    segmented=True,
)
_format(
    "tm_tensor.scatter",
    f"{{}} (?unique_indices($unique_indices:bool)?) {_INS} {_OUTS} {{...}} {_RESULTS}",
    inherent="dimension_map",
    segmented=True,
)
_format(
    "tm_tensor.sort topk", f"{{}} {_ALONG} (?{_INS}?) {_OUTS} {{...}} {_RESULTS}", segmented=True
)
_format("tm_tensor.attention", f"{{}} {_INS} {_OUTS} {_RESULTS}", segmented=True)
_format("tm_tensor.yield", "{} (?%x+ : types(x)?)")

_shape("affine.for", "affine_for", "lowerBoundMap upperBoundMap step", "affine.yield")
_shape("affine.if", "affine_if", "condition", "affine.yield")
_shape(
    "affine.parallel",
    "affine_parallel",
    "lowerBoundsMap lowerBoundsGroups upperBoundsMap upperBoundsGroups steps reductions",
    "affine.yield",
)
_format("affine.apply min max", "$map:applied {}", _index)
_format("affine.load", "%x[$map:subscripts] {} : type(x)", _element)
_format("affine.store", "%value, %x[$map:subscripts] {} : type(x)")
_format("affine.vector_load", "%x[$map:subscripts] {} : type(x), type(result)")
_format("affine.vector_store", "%value, %x[$map:subscripts] {} : type(x), type(value)")
_PREFETCH = "$isWrite:access, locality<$localityHint:i32>, $isDataCache:cache {} : type(x)"
_format("affine.prefetch", f"%x[$map:subscripts], {_PREFETCH}")
_format("affine.delinearize_index", "%x into ($static_basis:mixed) {} : types(result)")
_format(
    "affine.linearize_index",
    "(?disjoint$disjoint:flag?) [%x*] by ($static_basis:mixed) {} : type(result)",
    segmented=True,
)

_shape("scf.for", "scf_for", "unsignedCmp", "scf.yield")
_shape("scf.if", "scf_if", terminator="scf.yield")
_shape("scf.while", "scf_while")
_shape("scf.parallel", "scf_parallel", terminator="scf.reduce")
_shape("scf.reduce", "scf_reduce")
_shape(
    "scf.forall",
    "scf_forall",
    "staticLowerBound staticUpperBound staticStep mapping",
    "scf.forall.in_parallel",
)
_shape("scf.index_switch", "scf_switch", "cases", "scf.yield")
_format("scf.forall.in_parallel", "{...} {}")
_format("scf.condition", "(%condition) {} (?%x+ : types(x)?)")
_format("scf.execute_region", "arrow (?no_inline$no_inline:flag?) {...} {}")

_shape(
    "memref.global",
    "memref_global",
    "sym_name sym_visibility type initial_value constant alignment",
)
_format("memref.get_global", "$name:symbol : type(result) {}")
_format(
    "memref.alloc alloca",
    "(%sizes*)(?[%symbols+]?) {} : type(result)",
    inherent="alignment",
    segmented=True,
)
_format("memref.realloc", f"%x(?(%size)?) {_CAST}", inherent="alignment")
_format("memref.alloca_scope", "arrow {...} {}", terminator="memref.alloca_scope.return")
_format("memref.load", "%x[%indices*] {} : type(x)", _element, inherent=_HINTS)
_format("memref.store", "%value, %x[%indices*] {} : type(x)", inherent=_HINTS)
_format("memref.prefetch", f"%x[%indices*], {_PREFETCH}")
_format("memref.copy", "%x, %y {} : type(x) to type(y)")
_format("memref.assume_alignment", f"%x, $alignment:i32 {_UNARY}")
_format("memref.distinct_objects", "%x+ {} : types(x)", list)
_format(
    "memref.atomic_rmw", "$kind:atomic %y, %x[%indices*] {} : (type(y), type(x)) -> type(result)"
)
_format("memref.generic_atomic_rmw", "%x[%indices*] : type(x) {...} {}", _element)
_format("memref.view", f"%x[%shift][%sizes*] {_CAST}")
_format("memref.transpose", f"%x $permutation:map {_CAST}")
_format(
    "memref.reinterpret_cast",
    "%x to offset: [$static_offsets:mixed], sizes: [$static_sizes:mixed],"
    f" strides: [$static_strides:mixed] {_CAST}",
    segmented=True,
)
_format(
    "memref.extract_strided_metadata extract_aligned_pointer_as_index",
    "%x : type(x) -> types(result) {}",
)
_format(
    "memref.dma_start",
    "%x[%i*], %y[%j*], %count, %tag[%k*](?, %stride, %run?) {} : type(x), type(y), type(tag)",
)
_format("memref.dma_wait", "%tag[%indices*], %count {} : type(tag)")

_shape("vector.shuffle", "vector_shuffle", "mask")
_format("vector.step gpu.dynamic_shared_memory", "{} : type(result)")
_format("vector.load", "%x[%indices*] {} : type(x), type(result)", inherent=_HINTS)
_format("vector.store", "%value, %x[%indices*] {} : type(x), type(value)", inherent=_HINTS)
_format(
    "vector.maskedload",
    "%x[%indices*], %mask, %y {} : type(x), type(mask), type(y) into type(result)",
    inherent="alignment",
)
_format(
    "vector.maskedstore",
    "%x[%indices*], %mask, %y {} : type(x), type(mask), type(y)",
    inherent="alignment",
)
_INDIRECT = "%x[%indices*] [%lanes], %mask, %y {} : type(x), type(lanes), type(mask), type(y)"
_format("vector.gather", f"{_INDIRECT} into type(result)", inherent="alignment")
_format("vector.scatter", f"{_INDIRECT} arrow", inherent="alignment")
_format("vector.extract", "%x[$static_position:mixed] {} : type(result) from type(x)")
_format("vector.insert", "%x, %y[$static_position:mixed] {} : type(x) into type(y,result)")
_format("vector.reduction", f"$kind:combiner, %x(?, %y?) {_FAST} {{}} : type(x) into type(result)")

_shape("gpu.module", "gpu_module", "sym_name targets offloadingHandler")
_shape(
    "gpu.func",
    "gpu_function",
    "function_type arg_attrs res_attrs workgroup_attrib_attrs private_attrib_attrs"
    " known_block_size known_grid_size known_cluster_size",
)
_shape("gpu.launch", "gpu_launch", "module function")
_shape("gpu.launch_func", "gpu_launch_func", "kernel")
_shape("gpu.all_reduce", "gpu_all_reduce", "op uniform")
_shape("gpu.subgroup_reduce", "gpu_subgroup_reduce", "op uniform cluster_size cluster_stride")
_BOUND = "(?upper_bound $upper_bound:index?) {}"
_format(
    """gpu.thread_id block_id block_dim grid_dim global_id
    cluster_id cluster_dim cluster_block_id cluster_dim_blocks""",
    f"$dimension:gpu_dimension {_BOUND}",
    _index,
)
_format("gpu.lane_id", _BOUND, _index)
_format("gpu.subgroup_id num_subgroups subgroup_size", f"{_BOUND} : type(result)")
_format("gpu.barrier terminator", "{}")
_format("gpu.shuffle", "$mode:gpu_shuffle %x, %offset, %width {} : type(x)", _exchanged)
_format("gpu.rotate", "%x, $offset:i32, $width:i32 {} : type(x)", _exchanged)
_format("gpu.subgroup_broadcast", f"%x, $broadcast_type:gpu_broadcast (?%lane?) {_UNARY}")
_format("gpu.printf", "$format:string {}(?, %x+ : types(x)?)")
_ASYNC = "async (?[%awaited*]?)"
_format(
    "gpu.alloc",
    f"{_ASYNC} (?host_shared$hostShared:flag?) (%sizes*)(?[%symbols+]?) {{}} : type(result)",
    segmented=True,
)
_format("gpu.dealloc", f"{_ASYNC} %x {{}} : type(x)")
_format("gpu.memcpy memset", f"{_ASYNC} %x, %y : type(x), type(y) {{}}")
_format("gpu.wait", f"{_ASYNC} {{}}")
_format("gpu.host_register host_unregister", "%x {} : type(x)")
_format("gpu.set_default_device", "{} %x")
_format(
    "nvvm.inline_ptx",
    "$ptxCode:string (?ro(%read+ : types(read))?) (?rw(%updated+ : types(updated))?)"
    f"(?, predicate = %predicate?) {{}} {_RESULTS}",
    segmented=True,
)

_shape("te.compute", "te_compute", "name axes")
_shape("te.reduce", "te_reduce", "axes")
_format("te.store", "(?$name:string?) %x, %y {} : type(x), type(y)")

_format(
    "loop.alloc",
    "[$shape:subscripts] (?at [$origin:subscripts] holding [$extents:subscripts]?)"
    " {} : type(result)",
    inherent="name layout caches folds pinned",
    segmented=True,
)
_format("loop.result", "[$shape:subscripts] {} : type(result)", inherent="name")
_shape("loop.constant global", "literal", "value name layout caches")
_format("loop.dim", "%x, $dimension:i64 {}", _index, inherent="name")
_format("loop.let", "%x {}", _index, inherent="name")
_shape(
    "loop.for",
    "loop_for",
    "label kind variables bounds groups peeled prefetches aliases intrinsic depth",
    "loop.yield",
)
_shape("loop.case", "loop_case", "constraints", "loop.yield")
_shape("loop.branch", "loop_branch", terminator="loop.yield")
_shape("loop.while", "loop_while", "variable", "loop.yield")
_shape(
    "loop.stage",
    "loop_stage",
    "name serial axes binding role context reduction pure internal nontemporal",
    "loop.yield",
)
_shape("loop.domain terms guards holds", "loop_constraints", "constraints")
_format("loop.check", "%condition, $message:string {}")
_format("loop.index", "[$value:subscripts] {} : type(result)")
_format("loop.load", "%x[$indices:subscripts] {} : type(result)")
_format("loop.store", "%value, %x[$indices:subscripts] {}")
_shape("loop.if", "scf_if")
_format("loop.yield", "{} (?%x+ : types(x)?)")

_NAMED = frozenset({"indexing_maps", "cast", "kind", "strides", "dilations"})
DIALECT_SYNTAX = {
    "linalg": Syntax("linalg_named", inherent=_NAMED),
    "sched": Syntax("directive", inherent=frozenset({"arguments"})),
}
"""The form of a dialect's ops that have no row of their own."""

ABBREVIATIONS = {
    "module": "builtin.module",
    "return": "func.return",
    "call": "func.call",
    "call_indirect": "func.call_indirect",
    "constant": "func.constant",
}
ISOLATED = frozenset({"builtin.module", "func.func", "gpu.module", "gpu.func"})
"""The ops whose regions see no value from outside."""


def implied_maps(name: str, operands: Sequence[SSAValue]) -> Attribute | None:
    """The `indexing_maps` that a named linalg op holds when its custom form gives none."""
    if name in MATMULS:
        maps = named_maps(name, (), ())
    elif name == "linalg.elementwise" and all(map(is_ranked, operands)):
        maps = [AffineMap.identity(rank_of(operands[-1]))] * len(operands)
    else:
        return None
    return builtin.ArrayAttr(map(builtin.AffineMapAttr, maps))


def full_name(written: str) -> str:
    return ABBREVIATIONS.get(written, written)


def is_op(name: str) -> bool:
    return name in OPS or name == "builtin.module"


def syntax_of(name: str) -> Syntax | None:
    """None for an op that has only the generic form."""
    return SYNTAX.get(name) or DIALECT_SYNTAX.get(name.partition(".")[0])
