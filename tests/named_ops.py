"""Writes a function around any of linalg's named ops, with operands that fit it."""

from plait.dialects.linalg_named import ARITY, NAMED_OPS, named_maps

STRIDES, DILATIONS = (2, 1, 3), (1, 3, 2)


def shapes(name, extents=(2, 3)):
    """The operands' shapes, when the op's loops take these extents in turn."""
    row = NAMED_OPS[name]
    if not row.accesses:
        return [() if name == "linalg.fill" else extents[:2]] * row.inputs + [extents[:2]]
    steps = (STRIDES, DILATIONS) if row.strided else ((1, 1, 1), (1, 1, 1))
    last = [extents[loop % len(extents)] - 1 for loop in range(len(row.loops))]
    return [[max(index + 1, 0) for index in m.eval(last, ())] for m in named_maps(name, *steps)]


def function(name, elements, sizes, syntax="", kind="tensor"):
    """A function that applies the op to its arguments. An input with no sizes is a scalar."""
    *inputs, output = [
        f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"
        if shape or position == len(sizes) - 1
        else element
        for position, (shape, element) in enumerate(zip(sizes, elements))
    ]
    names = [f"%in{position}" for position in range(len(inputs))]
    arguments = ", ".join(f"{value}: {type}" for value, type in zip(names, inputs))
    op = f"{name} {syntax} ins({', '.join(names)} : {', '.join(inputs)}) outs(%out : {output})"
    if kind == "memref":
        return f"({arguments}, %out: {output}) {{ {op} return }}"
    body = f"%0 = {op} -> {output} return %0 : {output}"
    return f"({arguments}, %out: {output}) -> {output} {{ {body} }}"


def element_types(function_name, inputs, casts):
    if function_name == "select":
        return [["i1", "f32", "f32", "f32"]]
    integers = [("i8", "i32"), ("i64", "i16"), ("f32", "i32")] if casts else [("i32", "i32")]
    floats = [("f16", "f32"), ("f64", "f32"), ("i8", "f32")] if casts else [("f32", "f32")]
    if "unsigned" in function_name:
        pairs = integers
    elif function_name == "powf" or ARITY.get(function_name) == 1:
        pairs = floats
    else:
        booleans = [("i1", "i1")] * (function_name not in ("sub", "div") and inputs < 4)
        pairs = floats + integers + booleans
    return [[source] * inputs + [target] for source, target in pairs]


def configurations(name):
    """The op's element types and attributes, in each combination that means something else."""
    row = NAMED_OPS[name]
    if name == "linalg.fill":
        return [(["f32", "f32"], "")]
    if name == "linalg.fill_rng_2d":
        return [(["f64", "f64", "i32", "f32"], "")]
    syntaxes, rank = [""], len(row.windows)
    if row.strided:
        steps = [f"dense<{list(s[:rank])}> : tensor<{rank}xi64>" for s in (STRIDES, DILATIONS)]
        syntaxes = ["{{strides = {}, dilations = {}}}".format(*steps)]
    elif name in ("linalg.matmul", "linalg.batch_matmul", "linalg.copy"):
        syntaxes.append("{cast = #linalg.type_fn<cast_unsigned>}")
    types = element_types(row.function, row.inputs, row.body != "elementwise")
    return [(each, syntax) for each in types for syntax in syntaxes]
