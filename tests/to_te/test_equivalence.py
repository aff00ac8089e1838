"""The interpreter gives the same results, or fails, before and after the conversion to te.

A case in programs/ is a `@main` with comments that say how to call it. An argument is a shape
such as `3x4` (`x` for rank 0), which is filled with random numbers, or a Python literal.

    // CALL: 3x4; 2; [[0], [1]]
    // FAIL: 3x5; 2; [[0], [1]] => part of the converted program's message
"""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

from plait.dialects.func import function_type
from plait.dialects.scalars import numpy_type
from plait.dialects.shapes import element_name, is_tensor
from plait.dialects.verify import verify
from plait.interpreter import interpret
from plait.parser import parse
from plait.support.errors import CallError
from plait.transforms import to_te
from plait.transforms.inline_calls import inline_calls

CASES = {
    f"{path.stem}:{re.match(r'// (.*)', case)[1]}": case
    for path in sorted(Path(__file__).with_name("programs").glob("*.mlir"))
    for case in path.read_text().split("// -----\n")
}
MAY_MAKE_TENSORS = {
    *("te.compute", "arith.constant", "tensor.empty", "tensor.cast", "tensor.from_elements"),
    *("tensor.insert", "tensor.insert_slice", "affine.for", "scf.for", "scf.if", "scf.forall"),
}


def converted(text):
    module = parse(text)
    inline_calls(module, "main")
    to_te.convert(module)
    verify(module)
    for op in module.walk():
        assert not op.name.startswith("linalg.")
        assert op.name in MAY_MAKE_TENSORS or not any(map(is_tensor, op.results))
    return parse(str(module))


def call(module, line):
    """The results, then the arguments as the call leaves them."""
    main = next(op for op in module.ops if op.properties["sym_name"].data == "main")
    random, arguments = np.random.default_rng(0), []
    for word, argument_type in zip(line.split(";"), function_type(main).inputs):
        if "x" in word:
            shape = [int(size) for size in word.strip().split("x") if size]
            value = random.uniform(1, 9, shape) * random.choice([-1, 1], shape)
        else:
            value = ast.literal_eval(word.strip())
        arguments.append(np.array(value).astype(numpy_type(element_name(argument_type))))
    results = interpret(module, "main")(*arguments)
    return [*(results if isinstance(results, tuple) else [results]), *arguments]


@pytest.mark.parametrize("name", CASES)
def test_conversion_keeps_meaning(name):
    text = CASES[name]
    before, after = parse(text), converted(text)
    calls = re.findall(r"// CALL:(.*)", text)
    assert calls
    for line in calls:
        for expected, found in zip(call(before, line), call(after, line), strict=True):
            if expected is not None:
                np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)
    for line, message in re.findall(r"// FAIL:(.*) => (.*)", text):
        with pytest.raises(CallError):
            call(before, line)
        with pytest.raises(CallError, match=re.escape(message)):
            call(after, line)
