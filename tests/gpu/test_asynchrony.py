"""The simulator's reports on asynchronous instructions, and its counts of memory traffic."""

import re

import numpy as np
import pytest
from gpu.halves import exported, inputs_for, product, tiled

import plait
from plait.api.programs import Scheduled
from plait.dialects.structure import data


def by_hand(intrinsic, depth=1, columns=32):
    s, loop, runs = tiled(
        product(64, columns, 192), (64, 32, 16) if "wg" in intrinsic else (16, 8, 16)
    )
    s.tensorize(loop, intrinsic)
    if depth:
        s.pipeline(runs, depth)
    return s


MMA, WGMMA = "mma.m16n8k16.f16", "wgmma.m64n32k16.f16"


@pytest.mark.parametrize(
    "source, architecture, removed, report",
    [
        (
            by_hand(MMA),
            "sm_80",
            "cp.async.wait_group",
            "missing wait.*ldmatrix.*a_shared.*writes asyn",
        ),
        (by_hand(MMA, 0), "sm_80", "cp.async.wait_group", "missing wait"),
        (by_hand(MMA), "sm_80", "cp.async.commit_group", "missing wait"),
        (by_hand(MMA), "sm_80", "gpu.barrier", "race|missing wait"),
        (
            product(64, 64, 128, "f32"),
            "sm_80",
            "cp.async.wait_group",
            "missing wait.*reads %a_shared",
        ),
        (by_hand(WGMMA), "sm_90a", "try_wait", "missing wait.*wgmma.*writes asynchronously"),
        (
            by_hand(WGMMA),
            "sm_90a",
            "wait_group.sync.aligned 1",
            "missing wait.*reads asynchronously",
        ),
        (by_hand(WGMMA), "sm_90a", "wait_group.sync.aligned 0", "missing wait.*results are used"),
        (by_hand(WGMMA), "sm_90a", "wgmma.fence", "missing fence"),
        (by_hand(WGMMA), "sm_90a", "mbarrier.arrive", "deadlock"),
        (by_hand(WGMMA), "sm_90a", "mbarrier.init", "not initialised"),
        (by_hand(WGMMA, columns=31), "sm_90a", "fence.proxy", "missing fence.*fence.proxy.async"),
        (
            exported("attention", b=1, m=64, n=128, d=16),
            "sm_90a",
            "wgmma.wait_group",
            "missing wait",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_missing_instruction_is_reported(source, architecture, removed, report, monkeypatch):
    def lowered(plan, original=Scheduled.lowered):
        module = original(plan)
        texts = {op: data(op, "ptxCode") if "ptx" in op.name else op.name for op in module.walk()}
        found = [op for op, text in texts.items() if removed in text]
        assert found
        for op in found:
            op.parent.erase_op(op)
        return module

    monkeypatch.setenv("PLAIT_CACHE", "off")
    monkeypatch.setattr(Scheduled, "lowered", lowered)
    kernel = plait.compile(source, target=f"cuda-sim:{architecture}", numerics="relaxed")
    with pytest.raises(plait.CallError) as caught:
        kernel(*inputs_for(kernel))
    assert re.search(report, str(caught.value)) and caught.value.diagnostic.location


def strided(stride, element="f32"):
    """A warp reads every so-manyth element, from global memory and from a copy in shared memory."""
    size, shared = 32 * stride, "#gpu.address_space<workgroup>"
    array, tile = f"memref<{size}x{element}>", f"memref<{size}x{element}, {shared}>"
    return f"""
        func.func @main(%x: {array}, %y: memref<32x{element}>) {{
          %c1 = arith.constant 1 : index
          %c32 = arith.constant 32 : index
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
              threads(%t, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
              workgroup(%tile: {tile}) {{
            %step = arith.constant {stride} : index
            %at = arith.muli %t, %step : index
            %v = memref.load %x[%at] : {array}
            memref.store %v, %tile[%at] : {tile}
            gpu.barrier
            %w = memref.load %tile[%step] : {tile}
            memref.store %w, %y[%t] : memref<32x{element}>
            gpu.terminator
          }}
          return
        }}"""


@pytest.mark.parametrize(
    "stride, element, conflicts, uncoalesced",
    [
        (1, "f32", 0, 0),
        (2, "f32", 1, 1),
        (32, "f32", 31, 1),
        (33, "f32", 0, 1),
        (1, "f64", 0, 0),
        (2, "f16", 0, 1),
    ],
)
def test_bank_conflicts_and_uncoalesced_accesses_are_counted(
    stride, element, conflicts, uncoalesced
):
    kernel = plait.compile(strided(stride, element), target="cuda-sim")
    counts = kernel.traffic(*(np.zeros(p.shape, p.dtype) for p in kernel.parameters))
    found = {(c.space, c.access): (c.requests, c.conflicts, c.uncoalesced) for c in counts}
    assert found == {
        ("global", "read"): (1, 0, uncoalesced),
        ("shared", "write"): (1, conflicts, 0),
        ("shared", "read"): (1, 0, 0),
        ("global", "write"): (1, 0, 0),
    }


def test_only_the_simulator_counts():
    with pytest.raises(plait.TargetError, match="cuda-sim"):
        plait.compile(product(4, 4, 4)).traffic()
