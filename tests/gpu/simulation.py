"""Runs one kernel of the last GPU level on the simulator, with no host code."""

import re
from ctypes import memmove

import numpy as np

import plait
from plait.lowering.llvm.simulated import translate_kernels
from plait.runtime.simulator import Simulator
from plait.targets import resolve

TARGET = resolve("cuda-sim")

# On one line, so that a body's first line is line 2.
_PRELUDE = "%t = gpu.thread_id x %b = gpu.block_id x %threads = gpu.block_dim x"


def kernel_text(signature, body):
    """`%c4` is an index and `%i4` an i32 wherever they appear, and `shared<…>` is a memref."""
    constants = " ".join(
        f"%{kind}{n} = arith.constant {n} : {'index' if kind == 'c' else 'i32'}"
        for kind, n in sorted(set(re.findall(r"%([ci])(\d+)\b", body)))
    )
    text = (
        "module attributes {gpu.container_module} { gpu.module @kernels { "
        f"gpu.func @k{signature} kernel {{ {_PRELUDE} {constants}\n"
        f"{body.strip()}\ngpu.return }}}}}}"
    )
    return re.sub(r"shared<(.*?)>", r"memref<\1, #gpu.address_space<workgroup>>", text)


class Simulated:
    def __init__(self, signature, body):
        module = plait.parse(kernel_text(signature, body), "k.mlir")
        self.code = translate_kernels(module, TARGET)
        self.device = Simulator(self.code, TARGET)

    def put(self, array):
        address = self.device.allocate(array.nbytes, 0)
        self.device.upload(address, array.ctypes.data, array.nbytes, 0)
        return address

    def launch(self, *words, grid=1, block=1, shared=0):
        grid, block = ((*np.atleast_1d(sizes).tolist(), 1, 1)[:3] for sizes in (grid, block))
        self.device.launch("k", grid, block, shared, [*words, *[0] * bool(self.code.failures)], 0)

    def __call__(self, *arguments, **sizes):
        """Arrays are updated in place, and the last argument is returned."""
        words = [self.put(a) if isinstance(a, np.ndarray) else a for a in arguments]
        self.launch(*words, **sizes)
        for argument, word in zip(arguments, words):
            if isinstance(argument, np.ndarray):
                memmove(argument.ctypes.data, word, argument.nbytes)
        return arguments[-1] if arguments else None
