"""Builds programs in the gpu dialect, and runs them on the simulator and in the interpreter."""

import re

import numpy as np
from numpy.testing import assert_array_equal
from ptxas import assemble

import plait


def expanded(text):
    """`shared<…>` and `private<…>` are memrefs. After `CONSTANTS`, `%c4` is an index, `%i4` an i32
    and `%f4` an f32. No line moves."""
    kinds = {"c": " : index", "i": " : i32", "f": ".0 : f32"}
    used = sorted(set(re.findall(r"%([cif])(\d+)\b", text)))
    constants = " ".join(f"%{kind}{n} = arith.constant {n}{kinds[kind]}" for kind, n in used)
    for word, space in (("shared", "workgroup"), ("private", "private")):
        text = re.sub(rf"\b{word}<(.*?)>", rf"memref<\1, #gpu.address_space<{space}>>", text)
    return text.replace("CONSTANTS", constants)


def launch(body, grid=1, block=1, header=""):
    """A `gpu.launch` whose body starts on its first line. A size is a number or a value's name."""

    def sizes(prefix, given):
        padded = (*(given if isinstance(given, tuple) else [given]), 1, 1)
        names = (size if isinstance(size, str) else f"%c{size}" for size in padded)
        return ", ".join(f"%{prefix}{axis} = {name}" for axis, name in zip("xyz", names))

    return (
        f" gpu.launch blocks(%bx, %by, %bz) in ({sizes('g', grid)}) "
        f"threads(%tx, %ty, %tz) in ({sizes('s', block)}) {header} {{ {body} gpu.terminator }}"
    )


def main(signature, body, beside=""):
    """The body's first line is line 1."""
    end = "" if re.search(r"\sreturn %", body) else "return"
    return expanded(
        "module attributes {gpu.container_module} { "
        f"func.func @main{signature} {{ CONSTANTS {body} {end} }} {beside} }}"
    )


def mapping(body, element="i32", grid=1, block=1, header="", beside=""):
    """Thread number `%t` makes `%y`, its element of `%out`, from `%x`, its element of `%in`."""
    memref = f"memref<?x{element}>"
    kernel = (
        "%t = affine.linearize_index [%bz, %by, %bx, %tz, %ty, %tx] "
        f"by (%gz, %gy, %gx, %sz, %sy, %sx) : index %x = memref.load %in[%t] : {memref} "
        f"{body} memref.store %y, %out[%t] : {memref}"
    )
    return main(f"(%in: {memref}, %out: {memref})", launch(kernel, grid, block, header), beside)


def simulated(text):
    return plait.compile(plait.parse(text, "k.mlir"), target="cuda-sim")


def agreed(text, *arguments):
    """The arguments after a call, and then its results. The simulator and the interpreter must
    give the same bits, and ptxas must take the PTX."""
    kernel, outcomes = simulated(text), []
    for function in (kernel, plait.interpret(text)):
        copies = [np.array(argument) if np.ndim(argument) else argument for argument in arguments]
        results = function(*copies)
        results = () if results is None else results if isinstance(results, tuple) else [results]
        outcomes.append([*copies, *results])
    for ours, reference in zip(*outcomes, strict=True):
        assert_array_equal(ours, reference, strict=True)
    assert len(assemble(kernel.source("ptx"))) >= 1
    return outcomes[0]


def mapped(body, x, element="i32", block=None, **options):
    text = mapping(body, element, block=block or len(x), **options)
    return agreed(text, x, np.zeros_like(x))[1]


def scattered(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(-99, 100, shape).astype(dtype)
