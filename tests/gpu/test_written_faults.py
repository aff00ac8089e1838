"""What is wrong with a hand-written gpu program is said, with its line, at compile or call time."""

import re

import numpy as np
import pytest
from gpu.written import launch, main, mapping, simulated
from numpy.testing import assert_array_equal

import plait
from plait import CallError, ScheduleError, TargetError, VerifyError

TILE = "workgroup(%tile: shared<8xi32>)"


def fault(body, grid=1, block=8, header=TILE):
    kernel = simulated(mapping(body, grid=grid, block=block, header=header))
    x = np.arange(grid * block, dtype=np.int32)
    with pytest.raises(CallError) as caught:
        kernel(x, np.zeros_like(x))
    return str(caught.value)


def test_a_missing_barrier_is_a_race_between_two_lines():
    message = fault("""%opposite = arith.subi %c7, %tx : index
        memref.store %x, %tile[%tx] : shared<8xi32>
        %y = memref.load %tile[%opposite] : shared<8xi32>""")
    assert "race in @main_kernel" in message and "in shared memory" in message
    assert "k.mlir:2:" in message and "k.mlir:3:" in message


def test_blocks_race_in_global_memory():
    message = fault(
        """%y = arith.addi %x, %x : i32
        memref.store %y, %in[%tx] : memref<?xi32>""",
        grid=2,
    )
    assert "k.mlir:2:" in message and "thread 0 of block 1 writes %in[0]" in message


@pytest.mark.parametrize(
    "op",
    [
        "gpu.barrier",
        "%v = gpu.all_reduce add %x {} : (i32) -> i32",
        "%v = gpu.subgroup_reduce add %x : (i32) -> i32",
        "%v, %ok = gpu.shuffle xor %x, %i1, %i32 : i32",
    ],
)
def test_divergence(op):
    message = fault(
        f"""%y = arith.addi %x, %x : i32 %early = arith.cmpi ult, %tx, %c3 : index
        scf.if %early {{ {op} }}""",
        block=40,
    )
    assert "k.mlir:2:" in message and "divergent" in message and "threads 0 to 2 wait" in message


def test_a_read_of_unwritten_workgroup_memory():
    message = fault("""%half = arith.divui %tx, %c2 : index
        %y = memref.load %tile[%half] : shared<8xi32>""")
    assert "k.mlir:2:" in message and "thread 0 of block 0 reads %tile[0]" in message


@pytest.mark.parametrize(
    "op, reason",
    [
        ("%y = memref.load %tile[%next] : shared<8xi32>", "out of bounds in dimension 0 of 'tile'"),
        ("%y = memref.load %in[%next] : memref<?xi32>", "out of bounds in dimension 0 of 'in'"),
        ("%d = arith.subi %x, %i7 : i32 %y = arith.divsi %x, %d : i32", "division by zero"),
        (
            "%v = memref.subview %in[%tx] [2] [1] : memref<?xi32> to memref<2xi32, strided<[1], "
            "offset: ?>> %y = arith.addi %x, %x : i32",
            "slice is out of bounds",
        ),
        (
            '%y = arith.addi %x, %x : i32 %k = arith.cmpi ne, %x, %i7 : i32 cf.assert %k, "not %s"',
            "not %s",
        ),
    ],
)
def test_a_failed_check_names_its_line_and_its_thread(op, reason):
    message = fault(f"""%next = arith.addi %tx, %c1 : index
        memref.store %x, %tile[%tx] : shared<8xi32> gpu.barrier
        {op}""")
    assert message.startswith("k.mlir:3:") and reason in message
    assert "thread 7 of block 0" in message


def test_a_column_past_its_row_is_out_of_bounds_even_inside_the_buffer():
    body = launch("memref.store %i1, %x[%c0, %tx] : memref<4x4xi32>", block=5)
    with pytest.raises(CallError, match="out of bounds in dimension 1 of 'x'"):
        simulated(main("(%x: memref<4x4xi32>)", body))(np.zeros((4, 4), np.int32))


def test_the_call_after_an_index_out_of_range_works():
    body = "%at = arith.index_cast %x : i32 to index %y = memref.load %in[%at] : memref<?xi32>"
    kernel, y = simulated(mapping(body, block=4)), np.zeros(4, np.int32)
    for wrong in (4, -1):
        with pytest.raises(CallError, match="out of bounds"):
            kernel(np.int32([0, wrong, 1, 2]), y)
        kernel(np.int32([3, 0, 1, 2]), y)
        assert_array_equal(y, [2, 3, 0, 1])


@pytest.mark.parametrize(
    "options, numbers",
    [
        ({"block": (64, 32)}, "2,048 threads, and the limit is 1,024"),
        ({"block": (1, 1, 65)}, "65 threads along z, and the limit is 64"),
        ({"grid": (1, 70000)}, "70,000 blocks along y, and the limit is 65,535"),
        ({"grid": 2**31}, "2,147,483,648 blocks along x, and the limit is 2,147,483,647"),
        ({"header": "workgroup(%all: shared<60000xf32>)"}, "240,000 bytes .* is 232,448"),
        ({"header": "dynamic_shared_memory_size %i300000"}, "300,000 bytes .* is 232,448"),
        ({"header": "private(%own: private<200000xf32>)"}, "800,000 bytes .* is 524,288"),
    ],
)
@pytest.mark.parametrize("target", ["cuda:sm_90", "cuda-sim:sm_90"])
def test_a_limit_is_refused_at_compile_time_with_both_numbers(options, numbers, target):
    with pytest.raises(ScheduleError, match=f":1:.*{numbers}"):
        plait.compile(main("()", launch("", **options)), target=target)


def test_a_size_that_the_call_decides_is_refused_by_the_call():
    kernel = simulated(main("(%n: index)", launch("", block="%n")))
    with pytest.raises(CallError, match="1,025 threads, and the limit is 1,024"):
        kernel(1025)
    with pytest.raises(CallError, match="one of its sizes is -1"):
        kernel(-1)
    assert kernel(1024) is None


@pytest.mark.parametrize(
    "body, reason",
    [
        (launch(re.sub("%(?=[btgs])", "%inner_", launch(""))), "cannot launch another"),
        ("gpu.barrier", "not in a kernel"),
        (launch("%m = gpu.alloc () : memref<4xf32>"), "only the host can run it"),
        (launch("%m = memref.alloca(%tx) : memref<?xf32>", block=4), "must have a constant size"),
        (
            launch(
                "%m = tensor.empty() : tensor<4xf32> %v = tensor.extract %m[%tx] : tensor<4xf32>"
                ' gpu.printf "%f", %v : f32'
            ),
            "not on tensors",
        ),
        (launch("func.call @main() : () -> ()"), "it is recursive"),
    ],
)
def test_what_cannot_be_compiled(body, reason):
    with pytest.raises(VerifyError, match=f"k.mlir:1:.*{reason}"):
        simulated(main("()", body))


def test_it_takes_no_cpu_target_and_no_schedule():
    with pytest.raises(TargetError, match=r"cannot be compiled for a CPU\nnote: .*cuda-sim"):
        plait.compile(main("()", launch("")))
    with pytest.raises(ScheduleError, match="remove the directive"):
        simulated(main("()", launch("") + ' sched.split "a.i", 4'))
    with pytest.raises(ScheduleError, match="cannot schedule @main, which is written in the gpu"):
        plait.Schedule(main("()", launch("")))
