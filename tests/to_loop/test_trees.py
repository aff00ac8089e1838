"""The shape of converted trees: names, temporaries, and where checks stand."""

import numpy as np
import pytest
from corpus import FOLDER
from declared import Evaluator, program_of

from plait.nest.affine import Affine
from plait.nest.expr import postorder
from plait.nest.tree import Alloc, If, Loop, Stage, walk
from plait.parser import parse
from plait.support.errors import VerifyError
from plait.transforms.to_loop import convert


def sample(name):
    return program_of(parse((FOLDER / f"{name}.mlir").read_text()))


def named(program):
    return {stage.name: stage for stage in program.stages if not stage.internal}


def checking(program):
    """Each stage with checks, with the labels of the loops around it."""
    return [
        (node, [parent.label for parent in path if isinstance(parent, Loop)])
        for node, path in walk(program.body)
        if isinstance(node, Stage) and node.checks
    ]


def ops_of(stage):
    return {expr.op for expr in postorder(stage.expressions)}


def test_a_plain_kernel_has_no_temporaries_and_one_check_at_entry():
    program = sample("gemm_sizes_from_other_arguments")
    assert not any(isinstance(node, Alloc) for node, _ in walk(program.body))
    [(stage, loops)] = checking(program)
    assert (stage, loops, len(stage.checks)) == (program.body[0], [], 3)
    assert "math.fma" not in ops_of(named(program)["C"])


def test_stores_and_carried_values_are_named_in_order():
    assert list(named(sample("loads_before_overwrites")))[:4] == ["a", "a_1", "a_2", "a_3"]
    assert list(named(sample("triangular_solve"))) == ["left", "b"]


def test_serials_leave_room_and_variables_are_unique():
    program = sample("tiled_by_hand")
    assert [stage.serial for stage in program.stages] == [1024, 2048, 3072]
    loops = [node for node, _ in walk(program.body) if isinstance(node, Loop)]
    assert [(loop.label, *loop.variables) for loop in loops] == [
        ("t", "t"),
        ("i", "i"),
        ("i", "i_1"),
    ]


def test_values_that_need_each_other_are_one_stage():
    stages = named(sample("carried_values_rotate")).values()
    assert [stage.writes for stage in stages if stage.axes] == [{"a", "b"}, {"x", "y"}]


def test_only_a_condition_that_is_no_conjunction_needs_a_branch():
    program = sample("affine_conditions")
    assert sum(isinstance(node, If) for node, _ in walk(program.body)) == 1
    difference = Affine.of("i") - Affine.of("j")
    assert {difference, -difference} <= set(named(program)["d"].domain)
    assert checking(program) == []


@pytest.mark.parametrize("name", ["clamped_and_wrapped_indices", "forall_over_ragged_tiles"])
def test_what_can_be_proved_is_not_checked(name):
    assert checking(sample(name)) == []


def test_a_narrow_counter_keeps_accesses_affine():
    program = sample("narrow_counter")
    assert all(None not in access.indices for access in named(program)["a"].accesses)
    assert [loops for _, loops in checking(program)] == [[]]


def test_a_check_goes_as_far_out_as_its_symbols():
    assert [loops for _, loops in checking(sample("sparse_rows"))] == [["row"], ["row", "k"]]


def test_a_gather_is_checked_over_its_own_axes_before_the_pure_stage():
    program = sample("embedding")
    [(stage, loops)] = checking(program)
    assert (loops, stage.stores, stage.internal) == (["t"], (), True)
    assert program.stages == (stage, named(program)["rows"])
    assert program.buffers["rows"].role == "result"


def test_only_a_check_on_the_accumulator_stays_in_its_stage():
    assert [stage.name for stage, _ in checking(sample("pointer_chase"))] == ["ends"]


def test_an_unused_stage_is_dropped_but_its_check_is_kept():
    program = sample("assertions")
    assert "unused" not in program.buffers
    assert [loops for _, loops in checking(program)] == [[], ["i"]]


def test_sizes_that_are_checked_equal_become_one_symbol():
    buffers = sample("dynamic_tensors").buffers
    assert buffers["sum"].shape == buffers["product"].shape == (Affine.of("%x.0"), Affine(3))
    assert buffers["y"].shape == (Affine.of("%y.0"), Affine.of("%y.1"))


def test_a_reduction_keeps_its_real_bounds_and_fuses_its_product():
    window = named(sample("reductions_with_moving_bounds"))["window"]
    i, k = Affine.of("window.i"), Affine.of("window.k")
    assert window.pure and window.reduction == ("window.k",)
    assert {k - i + 2, i + 2 - k} <= set(window.terms)
    assert window.stores[0].value.op == "math.fma"


def test_a_stage_in_a_loop_has_that_loop_as_its_context():
    stage = named(sample("recurrent_cell"))["mixed"]
    assert (stage.pure, stage.context, stage.axes[0], len(stage.spatial)) == (True, 1, "t", 1)


def test_inserts_in_a_loop_take_linear_time():
    evaluator = Evaluator(sample("inserts_in_a_loop"))
    evaluator(np.full(200, -1, np.int32))
    assert evaluator.executed < 8 * 200


def test_constants_are_not_copied_and_the_module_is_not_changed():
    module = parse("""
        func.func @main(%i: index) -> f32 {
          %table = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
          %x = tensor.extract %table[%i] : tensor<3xf32>
          return %x : f32
        }""")
    before, program = str(module), convert(module, "main")
    [constant] = (op for op in module.walk() if op.name == "arith.constant")
    assert program.buffers["table"].data is constant.properties["value"].data.array
    assert str(module) == before


def test_a_long_chain_neither_recurses_nor_is_repeated_in_every_store():
    steps = (
        f"%v{n + 1} = arith.mulf %v{n}, %v{n} : f32\n"
        f"affine.store %v{n + 1}, %a[{n}] : memref<2000xf32>"
        for n in range(2000)
    )
    text = "func.func @main(%v0: f32, %a: memref<2000xf32>) {\n" + "\n".join(steps) + "\nreturn }"
    program = convert(parse(text), "main")
    assert max(len(list(postorder(stage.expressions))) for stage in program.stages) < 100


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%p = memref.extract_aligned_pointer_as_index %a : memref<4xf32> -> index", "pointer"),
        ("%v = vector.broadcast %x : f32 to vector<4xf32>", "vector.broadcast"),
        ("%h = arith.truncf %x toward_zero : f32 to f16", "rounding"),
        (
            "%g = memref.get_global @fixed : memref<f32> memref.store %x, %g[] : memref<f32>",
            "const",
        ),
        (
            "%r = affine.for %i = 0 to 3 iter_args(%m = %a) -> (memref<4xf32>) {"
            " %new = memref.alloc() : memref<4xf32> affine.yield %new : memref<4xf32> }",
            "made inside it",
        ),
        (
            "%r = affine.for %i = 0 to 3 iter_args(%u = %t) -> (tensor<?xf32>) {"
            " %more = tensor.pad %u low[1] high[0] { ^bb0(%j: index): tensor.yield %x : f32 }"
            " : tensor<?xf32> to tensor<?xf32> affine.yield %more : tensor<?xf32> }",
            "changes from trip to trip",
        ),
    ],
)
def test_refusals_are_located(body, reason):
    text = f"""memref.global constant @fixed : memref<f32> = dense<1.0>
        func.func @main(%a: memref<4xf32>, %x: f32, %t: tensor<?xf32>) {{
          {body}
          return
        }}"""
    with pytest.raises(VerifyError) as refusal:
        program_of(parse(text))
    assert reason in refusal.value.diagnostic.message
    assert refusal.value.diagnostic.location.line == 3
