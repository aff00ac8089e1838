"""The simulator runs correct kernels without a word, and reports each kind of fault."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu.simulation import Simulated

from plait import CallError, ScheduleError

X = "(%x: memref<?xi32>)"
SHARED = f"{X} workgroup(%s: shared<64xi32>)"
OWN = "%v = arith.index_cast %t : index to i32"


def ints(count, value=0):
    return np.full(count, value, np.int32)


def fault(signature, body, *arguments, **sizes):
    """The message, its line in the body, and each note with its line."""
    with pytest.raises(CallError) as caught:
        Simulated(signature, body)(*arguments, **sizes)
    found = caught.value.diagnostic
    notes = [(note.message, note.location and note.location.line - 1) for note in found.notes]
    return found.message, found.location.line - 1, notes


def only(thread, op, of="%t"):
    name = f"%is{thread}"
    return f"{name} = arith.cmpi eq, {of}, %c{thread} : index scf.if {name} {{ {op} }}"


def test_every_thread_of_every_block_runs_once_with_its_ids():
    names = ["thread_id", "block_id", "block_dim", "grid_dim"]
    lines = ["%n = memref.atomic_rmw addi %c12, %count[%c0] : (index, memref<1xindex>) -> index"]
    for n, (name, axis) in enumerate((name, axis) for name in names for axis in "xyz"):
        lines += [
            f"%id{n} = gpu.{name} {axis} %at{n} = arith.addi %n, %c{n} : index",
            f"memref.store %id{n}, %x[%at{n}] : memref<?xindex>",
        ]
    kernel = Simulated("(%count: memref<1xindex>, %x: memref<?xindex>)", "\n".join(lines))
    grid, block = (2, 3, 4), (5, 3, 3)
    got = kernel(np.zeros(1, int), np.zeros((24 * 45, 12), int), grid=grid, block=block)
    assert sorted(map(tuple, got)) == [(*ids, *block, *grid) for ids in np.ndindex(*block, *grid)]


def test_scalar_arguments_arrive_as_their_bits():
    body = """
    %wide = arith.extf %h : f16 to f64
    %count = arith.sitofp %n : i8 to f64
    %product = arith.mulf %wide, %count : f64
    %sum = arith.addf %product, %d : f64
    memref.store %sum, %x[] : memref<f64>"""
    kernel = Simulated("(%h: f16, %n: i8, %d: f64, %x: memref<f64>)", body)
    bits = int(np.float16(1.5).view("u2")), 0xFE, int(np.float64(-0.25).view("u8"))
    assert kernel(*bits, np.zeros(())) == -3.25


def test_a_grid_of_many_blocks_runs_and_a_race_names_a_distant_one():
    body = """
    %at = arith.remui %b, %n : index
    memref.store %i1, %x[%at] : memref<?xi32>"""
    signature = "(%n: index, %x: memref<?xi32>)"
    assert Simulated(signature, body)(100_000, ints(100_000), grid=100_000).all()
    message, _, _ = fault(signature, body, 70_000, ints(100_000), grid=100_000)
    assert "thread 0 of block 70000 writes %x[0]" in message
    assert "which thread 0 of block 0 writes" in message


# Races.

ROTATE = """
scf.for %trip = %c0 to %c3 step %c1 {{
  %own = memref.load %x[%t] : memref<?xi32>
  memref.store %own, %s[%t] : shared<64xi32>
  {}
  %past = arith.addi %t, %c{} : index
  %next = arith.remui %past, %c64 : index
  %other = memref.load %s[%next] : shared<64xi32>
  memref.store %other, %x[%t] : memref<?xi32>
  {}
}}"""


def test_barriers_order_shared_memory():
    kernel = Simulated(SHARED, ROTATE.format("gpu.barrier", 1, "gpu.barrier"))
    assert (kernel(np.arange(64, dtype="i4"), block=64) == np.roll(np.arange(64), -3)).all()


def test_a_read_ahead_of_its_writer_is_a_race_and_not_just_unwritten():
    assert fault(SHARED, ROTATE.format("", 1, "gpu.barrier"), ints(64), block=64) == (
        "race in @k: thread 1 of block 0 writes %s[1] in shared memory, "
        "which thread 0 of block 0 reads, with no barrier between them",
        3,
        [("thread 0 of block 0 reads it here", 7)],
    )


@pytest.mark.parametrize("step", [1, 63])
def test_the_next_trip_may_not_overwrite_what_this_one_reads(step):
    body = ROTATE.format("gpu.barrier", step, "")
    message, line, [(_, other)] = fault(SHARED, body, ints(64), block=64)
    assert message.startswith("race")
    assert {line, other} == {3, 7}


ACCESSES = {
    "reads": "%r = memref.load %x[%c0] : memref<?xi32>",
    "writes": "memref.store %i1, %x[%c0] : memref<?xi32>",
    "atomically updates": "%r = memref.atomic_rmw addi %i1, %x[%c0] : (i32, memref<?xi32>) -> i32",
}


@pytest.mark.parametrize("first", ACCESSES)
@pytest.mark.parametrize("second", ACCESSES)
def test_which_accesses_conflict(first, second):
    def body(between, of):
        return "\n".join([only(0, ACCESSES[first], of), between, only(1, ACCESSES[second], of)])

    total = Simulated(X, body("gpu.barrier", "%t"))(ints(1), block=2)
    for text, sizes, later, reason in [
        (body("", "%t"), {"block": 2}, "thread 1 of block 0", "no barrier"),
        (body("gpu.barrier", "%b"), {"grid": 2}, "thread 0 of block 1", "nothing orders"),
    ]:
        if first == second != "writes":
            assert Simulated(X, text)(ints(1), **sizes) == total
            continue
        message, line, notes = fault(X, text, ints(1), **sizes)
        assert message.startswith(f"race in @k: {later} {second} %x[0] in global memory")
        assert reason in message
        assert (line, notes) == (3, [(f"thread 0 of block 0 {first} it here", 1)])


@pytest.mark.parametrize("writer", [0, 1, 2])
@pytest.mark.parametrize("shared", ["reads", "atomically updates"])
def test_one_of_many_readers_may_not_write_even_after_a_shuffle(writer, shared):
    body = f"""
    {ACCESSES[shared].replace("%r", "%v")}
    %w, %valid = gpu.shuffle xor %v, %i1, %i32 : i32
    {only(writer, ACCESSES["writes"])}"""
    assert fault(X, body, ints(1), block=3)[0].startswith(f"race in @k: thread {writer} of")


def test_a_blocks_own_reads_do_not_hide_those_of_an_earlier_block():
    body = f"{ACCESSES['reads']} gpu.barrier {only(2, ACCESSES['writes'], '%b')}"
    message, _, _ = fault(X, body, ints(1), grid=(3, 2), block=(1, 2))
    assert "thread (0, 0) of block (2, 0) writes" in message
    assert "thread (0, 0) of block (0, 0) reads" in message


def test_arguments_that_overlap_race_and_others_do_not():
    body = """
    %v = memref.load %y[%t] : memref<8xi32>
    memref.store %v, %x[%t] : memref<8xi32>"""
    kernel = Simulated("(%x: memref<8xi32>, %y: memref<8xi32>)", body)
    start = kernel.put(ints(16))
    kernel.launch(start, start, block=8)
    kernel.launch(start, start + 32, block=8)
    with pytest.raises(CallError, match=r"(?s)thread 4 .* writes %x\[4\].*here, through %y"):
        kernel.launch(start, start + 16, block=8)


def test_a_memref_keeps_its_bounds_and_its_shadow_through_loops_and_selects():
    body = """
    %own = memref.alloca() : memref<2xi32>
    %private = memref.cast %own : memref<2xi32> to memref<?xi32>
    %chosen = arith.select %which, %private, %x : memref<?xi32>
    %m = scf.for %n = %c0 to %c2 step %c1 iter_args(%a = %chosen) -> memref<?xi32> {
      scf.yield %a : memref<?xi32>
    }
    memref.store %i1, %m[%at] : memref<?xi32>"""
    kernel = Simulated("(%which: i1, %at: index, %x: memref<?xi32>)", body)
    assert kernel(0, 2, ints(3)).tolist() == [0, 0, 1]
    assert not kernel(1, 1, ints(3), block=2).any()
    with pytest.raises(CallError, match="race"):
        kernel(0, 1, ints(3), block=2)
    with pytest.raises(CallError, match=r"%m\[2\], which has 2 elements"):
        kernel(1, 2, ints(3))


@pytest.mark.parametrize("space", ["memref", "shared"])
def test_views_of_different_element_sizes_race_only_where_their_bytes_meet(space):
    source = "%x" if space == "memref" else "%dynamic"
    body = f"""
    %dynamic = gpu.dynamic_shared_memory : shared<?xi8>
    %words = memref.view {source}[%c16][] : {space}<?xi8> to {space}<4xi32>
    %bytes = memref.view {source}[%c0][] : {space}<?xi8> to {space}<32xi8>
    %byte = arith.constant 1 : i8
    {only(0, f"memref.store %i1, %words[%c1] : {space}<4xi32>")}
    {only(1, f"memref.store %byte, %bytes[%at] : {space}<32xi8>")}
    {only(2, f"memref.store %byte, %bytes[%c25] : {space}<32xi8>")}"""
    kernel = Simulated("(%at: index, %x: memref<?xi8>)", body)
    racing = []
    for at in range(32):
        try:
            kernel(at, np.zeros(32, np.int8), block=3, shared=32)
        except CallError as error:
            assert "race" in str(error)
            racing.append(at)
    assert racing == [20, 21, 22, 23, 25]


def test_a_vector_races_in_any_of_its_lanes():
    body = """
    %v = vector.broadcast %i1 : i32 to vector<4xi32>
    %at = arith.muli %t, %step : index
    vector.store %v, %x[%at] : memref<?xi32>, vector<4xi32>"""
    kernel = Simulated("(%step: index, %x: memref<?xi32>)", body)
    assert kernel(4, ints(8), block=2).all()
    with pytest.raises(CallError, match=r"race in @k: thread 1 of block 0 writes %x\[3\]"):
        kernel(3, ints(8), block=2)


def test_atomics_add_up():
    body = f"""
    {only(0, "%r = memref.atomic_rmw assign %i0, %s[%c0] : (i32, shared<64xi32>) -> i32")}
    gpu.barrier
    {OWN}
    %before = memref.atomic_rmw maxs %v, %s[%c0] : (i32, shared<64xi32>) -> i32
    gpu.barrier
    %most = memref.load %s[%c0] : shared<64xi32>
    %old = memref.generic_atomic_rmw %x[%c0] : memref<?xi32> {{
    ^bb0(%current: i32):
      %sum = arith.addi %current, %most : i32
      memref.atomic_yield %sum : i32
    }}"""
    assert Simulated(SHARED, body)(ints(1), grid=3, block=50) == 3 * 50 * 49


# Barriers and shuffles.


def test_threads_may_not_leave_others_at_a_barrier():
    body = "%low = arith.cmpi ult, %t, %c40 : index\nscf.if %low { gpu.barrier }"
    assert fault("()", body, block=64) == (
        "divergent barrier in @k: in block 0, threads 0 to 39 wait at this barrier, "
        "and threads 40 to 63 do not reach it",
        2,
        [("threads 40 to 63 have left the kernel", None)],
    )


def test_threads_may_not_wait_at_different_barriers():
    body = """
    %odd = arith.index_cast %t : index to i1
    scf.if %odd { gpu.barrier }
    else { gpu.barrier }"""
    _, line, notes = fault("()", body, block=16)
    assert (line, notes) == (3, [("threads 1, 3, 5 and 5 more wait at this barrier", 2)])


def test_a_shuffle_needs_every_lane_that_it_names():
    body = """
    %some = arith.cmpi ne, %t, %c37 : index
    scf.if %some { %w, %valid = gpu.shuffle xor %i1, %i1, %i32 : i32 }
    gpu.barrier"""
    assert fault("()", body, block=64) == (
        "divergent shuffle in @k: in block 0, threads 32 to 36, 38 to 63 wait at this shuffle of "
        "width 32, and thread 37 does not reach it",
        2,
        [("thread 37 waits at this barrier", 3)],
    )


@pytest.mark.parametrize(
    ("mode", "source"),
    [
        ("xor", lambda lane, n: lane ^ n),
        ("up", lambda lane, n: lane - n),
        ("down", lambda lane, n: lane + n),
        ("idx", lambda lane, n: n),
    ],
)
def test_shuffles(mode, source):
    body = f"""
    {OWN}
    %w, %valid = gpu.shuffle {mode} %v, %offset, %width : i32
    memref.store %w, %x[%t] : memref<?xi32>
    memref.store %valid, %flags[%t] : memref<?xi1>"""
    kernel = Simulated("(%offset: i32, %width: i32, %flags: memref<?xi1>, %x: memref<?xi32>)", body)
    for offset, width in [(0, 32), (1, 32), (5, 32), (16, 32), (33, 32), (3, 11), (4, 8), (1, 0)]:
        flags, want = np.zeros(43, bool), []
        got = kernel(offset, width, flags, ints(43), block=43)
        for thread in range(43):
            lane = thread % 32
            other = thread - lane + source(lane, offset)
            if lane < width and 0 <= source(lane, offset) < width:
                want.append((other, True) if other < 43 else (-1, False))
            else:
                want.append((thread, False))
        assert list(zip(got.tolist(), flags.tolist())) == want


@pytest.mark.parametrize(("element", "dtype"), [("f16", "f2"), ("f64", "f8"), ("i1", "?")])
def test_a_shuffle_moves_a_vector_of_any_type(element, dtype):
    body = f"""
    %at = arith.muli %t, %c3 : index
    %v = vector.load %x[%at] : memref<?x{element}>, vector<3x{element}>
    %w, %valid = gpu.shuffle xor %v, %i1, %i32 : vector<3x{element}>
    vector.store %w, %x[%at] : memref<?x{element}>, vector<3x{element}>"""
    x = np.array([[0, 1, 2], [3, 0, 5]], dtype)
    assert (Simulated(f"(%x: memref<?x{element}>)", body)(x.copy(), block=2) == x[::-1]).all()


# Memory that nothing wrote.


@pytest.mark.parametrize(
    "use",
    [
        "%r = memref.load %s[%t] : shared<64xi32>",
        "%r = memref.atomic_rmw addi %i1, %s[%t] : (i32, shared<64xi32>) -> i32",
    ],
)
def test_shared_memory_is_unwritten_at_the_start_of_each_block(use):
    body = f"{only(0, 'memref.store %i1, %s[%t] : shared<64xi32>', '%b')} gpu.barrier\n{use}"
    message, line, _ = fault(SHARED, body, ints(1), grid=2, block=4)
    assert message.startswith("read of unwritten memory in @k: thread 0 of block 1 ")
    assert message.endswith("%s[0] in shared memory, which no thread of the block has written")
    assert line == 2


def test_fresh_device_and_private_memory_hold_nans():
    body = """
    %own = memref.alloca() : memref<2xf32>
    %v = memref.load %own[%c1] : memref<2xf32>
    %one = arith.constant 1.0 : f32
    memref.store %one, %own[%c1] : memref<2xf32>
    gpu.barrier
    %w = memref.load %fresh[%t] : memref<?xf32>
    %both = arith.maxnumf %v, %w : f32
    %kept = memref.load %own[%c1] : memref<2xf32>
    memref.store %both, %x[%t] : memref<?xf32>
    memref.store %kept, %fresh[%t] : memref<?xf32>"""
    kernel = Simulated("(%fresh: memref<?xf32>, %x: memref<?xf32>)", body)
    fresh = kernel.device.allocate(8, 0)
    assert np.isnan(kernel(fresh, np.zeros(2, "f4"), block=2)).all()
    assert (kernel(fresh, np.zeros(2, "f4"), block=2) == 1).all()


# Bounds.


@pytest.mark.parametrize(
    ("name", "type_", "space", "size"),
    [
        ("%x", "memref<?xi32>", "global", 10),
        ("%fixed", "memref<6xi32>", "global", 6),
        ("%short", "memref<12xi32>", "global", 10),
        ("%s", "shared<3xi32>", "shared", 3),
        ("%view", "shared<8xi32>", "shared", 5),
        ("%own", "memref<4xi32>", "private", 4),
    ],
)
def test_bounds(name, type_, space, size):
    signature = (
        "(%at: index, %x: memref<?xi32>, %fixed: memref<6xi32>, %short: memref<12xi32>) "
        "workgroup(%s: shared<3xi32>, %next: shared<9xi32>)"
    )
    body = f"""
    %own = memref.alloca() : memref<4xi32>
    %dynamic = gpu.dynamic_shared_memory : shared<?xi8>
    %view = memref.view %dynamic[%c8][] : shared<?xi8> to shared<8xi32>
    memref.store %i1, {name}[%at] : {type_}
    gpu.barrier"""
    kernel = Simulated(signature, body)
    for at in (size, -1, 2**62, -(2**63)):
        with pytest.raises(CallError) as caught:
            kernel(at, ints(10), ints(10), ints(10), shared=30)
        assert caught.value.diagnostic.location.line == 5
        assert caught.value.diagnostic.message == (
            "access out of bounds in @k: thread 0 of block 0 writes "
            f"{name}[{at}] in {space} memory, which has {size} elements"
        )
        kernel(size - 1, ints(10), ints(10), ints(10), shared=30)


@pytest.mark.parametrize(("name", "space"), [("%x", "global"), ("%own", "private")])
def test_a_vector_must_fit_and_be_aligned_as_it_claims(name, space):
    body = f"""
    %own = memref.alloca() : memref<10xi32>
    %v = vector.load {name}[%at] {{alignment = 16 : i64}} : memref<10xi32>, vector<4xi32>"""
    kernel = Simulated("(%at: index, %x: memref<10xi32>)", body)
    kernel(4, ints(10))
    with pytest.raises(CallError, match=rf"out of bounds .* {name}\[8:12\] in {space} memory"):
        kernel(8, ints(10))
    with pytest.raises(CallError, match=r"misaligned .*\[2:6\] .* 8 past a multiple of 16"):
        kernel(2, ints(10))


def test_lanes_that_are_masked_off_touch_nothing():
    body = """
    %mask = vector.create_mask %n : vector<4xi1>
    %zero = vector.broadcast %i0 : i32 to vector<4xi32>
    %at = arith.muli %t, %c2 : index
    %back = arith.constant dense<[1, 0, -1, 99]> : vector<4xi8>
    %v = vector.maskedload %y[%at], %mask, %zero
        : memref<?xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
    vector.scatter %x[%at] [%back], %mask, %v
        : memref<?xi32>, vector<4xi8>, vector<4xi1>, vector<4xi32>"""
    kernel = Simulated("(%n: index, %y: memref<?xi32>, %x: memref<?xi32>)", body)
    assert kernel(2, np.arange(4, dtype="i4"), ints(4), block=2).tolist() == [1, 0, 3, 2]
    with pytest.raises(CallError, match=r"out of bounds .* reads %y\[2\]"):
        kernel(3, ints(2), ints(4))
    with pytest.raises(CallError, match=r"out of bounds .* writes %x\[-1\]"):
        kernel(3, ints(4), ints(4))


def test_transfers_stay_inside_their_allocations():
    kernel = Simulated(X, "")
    device, host = kernel.device, np.arange(4, dtype="i2")
    start = kernel.put(host)
    device.fill(start + 2, b"\x07\x00", 1, 0)
    device.copy(start + 4, start, 4, 0)
    device.download(host.ctypes.data, start, 8, 0)
    assert host.tolist() == [0, 7, 0, 7]
    for transfer in [
        lambda: device.upload(start + 2, host.ctypes.data, 8, 0),
        lambda: device.download(host.ctypes.data, start + 2, 8, 0),
        lambda: device.copy(start + 2, start, 8, 0),
        lambda: device.copy(start, start + 2, 8, 0),
        lambda: device.fill(start + 2, b"\0\0", 4, 0),
    ]:
        with pytest.raises(CallError, match="8 bytes out of bounds: 6 are left"):
            transfer()
    with pytest.raises(CallError, match="argument %x is not aligned to 16 bytes"):
        kernel.launch(start + 4)
    device.free(start, 0)
    with pytest.raises(CallError, match=r"argument %x .* has been freed"):
        kernel.launch(start)
    with pytest.raises(CallError, match="has been freed"):
        device.fill(start, b"\0", 1, 0)
    with pytest.raises(CallError, match="cannot free"):
        device.free(start, 0)
    with pytest.raises(CallError, match="cannot allocate"):
        device.allocate(2**62, 0)


# The rest.


def test_a_failed_check_names_its_thread():
    body = """
    gpu.barrier
    %v = memref.load %x[%t] : memref<?xi32>
    %fine = arith.cmpi eq, %v, %i0 : i32
    cf.assert %fine, "not zero" """
    assert not Simulated(X, body)(ints(4), block=4).any()
    assert fault(X, body, np.array([0, 0, 1, 1], "i4"), block=4) == (
        "not zero",
        4,
        [("in @k, thread 2 of block 0 failed this check", None)],
    )


def test_printf(capsys):
    body = r"""
    %half = arith.constant 0.5 : f16
    %minus = arith.constant -1 : i32
    gpu.printf "%ld: %5.2f %x %d%% %s\n", %t, %half, %minus, %minus : index, f16, i32, i32"""
    Simulated("()", body)(block=2)
    assert capsys.readouterr().out == "0:  0.50 ffffffff -1% %s\n1:  0.50 ffffffff -1% %s\n"


def test_the_cards_limits_hold():
    with pytest.raises(ScheduleError, match="400,000 bytes of shared memory"):
        Simulated("() workgroup(%s: shared<100000xi32>)", "")
    with pytest.raises(CallError, match="1,025 threads"):
        Simulated("()", "")(block=1025)


def test_threads_may_launch_at_once():
    kernel = Simulated(SHARED, ROTATE.format("gpu.barrier", 1, "gpu.barrier"))

    def run(seed):
        x = np.arange(seed, seed + 64, dtype="i4")
        if seed % 5 == 0:
            with pytest.raises(CallError, match="race"):
                kernel(x.copy(), grid=2, block=64)
        return (kernel(x.copy(), block=64) == np.roll(x, -3)).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(200)))
