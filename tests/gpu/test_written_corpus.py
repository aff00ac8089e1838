"""Each program on memrefs in `programs/` also runs as the host code of a gpu program, and as the
one thread of a kernel."""

import re

import pytest
from corpus import CASES
from gpu.written import launch, simulated

from plait import CallError, VerifyError
from plait.dialects.func import function_type
from plait.dialects.gpu import name_of

ON_MEMREFS = [case for case in CASES if not re.search(r"tensor[<.]", case.path.read_text())]


def on_host(call, results):
    return f"gpu.wait {call}"


def in_a_kernel(call, results):
    """The thread leaves each result in a buffer of the host's."""
    before, inside, after = "%c1 = arith.constant 1 : index", re.sub(r"%r_", "%own_", call), ""
    for n, type_ in enumerate(results):
        if type_.startswith("memref"):
            before += f" %r_{n} = memref.alloc() : {type_}"
            inside += f" memref.copy %own_{n}, %r_{n} : {type_} to {type_}"
        else:
            before += f" %cell_{n} = memref.alloc() : memref<{type_}>"
            inside += f" memref.store %own_{n}, %cell_{n}[] : memref<{type_}>"
            after += f" %r_{n} = memref.load %cell_{n}[] : memref<{type_}>"
    return before + launch(inside) + after


def signature_of(case):
    [main] = [op for op in case.module().ops if op.name == "func.func" and name_of(op) == "main"]
    inputs = {f"%{each.name_hint}": str(each.type) for each in main.regions[0].block.args}
    return inputs, [*map(str, function_type(main).outputs)]


def called(case, place):
    inputs, results = signature_of(case)
    names, types = ", ".join(f"%r_{n}" for n in range(len(results))), ", ".join(results)
    call = f"func.call @whole({', '.join(inputs)}) : ({', '.join(inputs.values())}) -> ({types})"
    body = place(f"{names} = {call}" if results else call, results)
    end = f"return {names} : {types}" if results else "return"
    parameters = ", ".join(map(": ".join, inputs.items()))
    main = f"func.func @main({parameters}) -> ({types}) {{ {body} {end} }}"
    return case.path.read_text().replace("@main", "@whole") + main


@pytest.mark.parametrize("case", ON_MEMREFS, ids=str)
@pytest.mark.parametrize("place", [on_host, in_a_kernel])
def test_agrees_with_the_interpreter(case, place):
    if place is in_a_kernel and "?" in "".join(signature_of(case)[1]):
        pytest.skip("the host cannot allocate a result before the thread has sized it")
    if place is in_a_kernel and "memref.realloc" in case.path.read_text():
        with pytest.raises(VerifyError, match="must have a constant size"):
            simulated(called(case, place))
        return
    kernel = simulated(called(case, place))
    if case.failure is None:
        case.assert_agrees(kernel)
    else:
        with pytest.raises(CallError, match=r"k.mlir:\d+"):
            kernel(*case.arguments())
