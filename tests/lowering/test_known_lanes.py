"""A mask of which LLVM can prove some lanes on or off, and not others, still masks every lane."""

import numpy as np
import pytest
from backend import HASWELL, ICELAKE, build, skip_unless_runnable

import plait

DTYPES = {"i16": "int16", "f32": "float32", "i64": "int64"}


def masked_accesses(element, known, combine):
    lanes = len(known)
    memref, vector = f"memref<{lanes}x{element}>", f"vector<{lanes}x{element}>"
    mask, offsets = f"vector<{lanes}xi1>", f"vector<{lanes}xindex>"
    return f"""func.func @main(%a: {memref}, %b: {memref}, %n: memref<1xindex>, %loaded: {memref},
        %gathered: {memref}, %stored: {memref}, %scattered: {memref}) {{
      %c0 = arith.constant 0 : index
      %flag = memref.load %n[%c0] : memref<1xindex>
      %is = arith.cmpi ne, %flag, %c0 : index
      %all = vector.broadcast %is : i1 to {mask}
      %known = arith.constant dense<{str(known.tolist()).lower()}> : {mask}
      %m = arith.{combine} %all, %known : {mask}
      %step = vector.step : {offsets}
      %off = vector.load %b[%c0] : {memref}, {vector}
      %v = vector.maskedload %a[%c0], %m, %off : {memref}, {mask}, {vector} into {vector}
      vector.store %v, %loaded[%c0] : {memref}, {vector}
      %g = vector.gather %a[%c0][%step], %m, %off
        : {memref}, {offsets}, {mask}, {vector} into {vector}
      vector.store %g, %gathered[%c0] : {memref}, {vector}
      vector.maskedstore %stored[%c0], %m, %off : {memref}, {mask}, {vector}
      vector.scatter %scattered[%c0][%step], %m, %off : {memref}, {offsets}, {mask}, {vector}
      return
    }}"""


def check(element, known, combine, target):
    shape = f"{len(known)}x{element}"
    parameters = f"{shape} {shape} index" + f" memref:{shape}" * 4
    kernel = build(masked_accesses(element, known, combine), parameters, "", target)
    a = np.arange(1, len(known) + 1, dtype=DTYPES[element])
    for flag in (False, True):
        on = known & flag if combine == "andi" else known | flag
        outputs = np.zeros((4, len(known)), a.dtype)
        kernel(a, -a, int(flag), *outputs)
        read, written = np.where(on, a, -a), np.where(on, -a, 0)
        assert np.array_equal(outputs, [read, read, written, written])


@pytest.mark.parametrize("target", [HASWELL, ICELAKE])
@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("combine", ["andi", "ori"])
@pytest.mark.parametrize(("lanes", "first", "last"), [(16, 1, 1), (32, 1, 20), (16, 9, 14)])
def test_each_kind_of_access(lanes, first, last, combine, element, target):
    skip_unless_runnable(target)
    lane = np.arange(lanes)
    check(element, (first <= lane) & (lane <= last), combine, target)


def test_a_narrow_slice_in_every_other_row():
    skip_unless_runnable(HASWELL)
    text = """func.func @main(%a: tensor<3x1xf32>, %b: tensor<5x13xf32>) -> tensor<5x13xf32> {
      %r = tensor.insert_slice %a into %b[0, 1] [3, 1] [2, 1]
        : tensor<3x1xf32> into tensor<5x13xf32>
      return %r : tensor<5x13xf32>
    }"""
    a, b = np.zeros((3, 1), np.float32), np.ones((5, 13), np.float32)
    assert np.array_equal(plait.compile(text, target=HASWELL)(a, b), plait.interpret(text)(a, b))
