"""Programs at the last GPU level, for the tests of the runtime."""

import re

from backend import parameters

from plait.lowering.llvm import simulated, translate
from plait.parser import parse
from plait.runtime import GpuExecutable
from plait.runtime.simulator import Simulator
from plait.targets import host, resolve

KERNELS = {
    "reverse": """(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) kernel {
      %t = gpu.thread_id x
      %after = arith.subi %n, %t : index
      %j = arith.subi %after, %c1 : index
      %v = memref.load %x[%j] : memref<?xf32>
      memref.store %v, %y[%t] : memref<?xf32>""",
    "axpy": """(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) kernel {
      %t = gpu.thread_id x
      %u = memref.load %x[%t] : memref<?xf32>
      %v = memref.load %y[%t] : memref<?xf32>
      %p = arith.mulf %a, %u : f32
      %s = arith.addf %p, %v : f32
      memref.store %s, %y[%t] : memref<?xf32>""",
    "positive": """(%x: memref<?xf32>) kernel {
      %t = gpu.thread_id x
      %v = memref.load %x[%t] : memref<?xf32>
      %zero = arith.constant 0.0 : f32
      %fine = arith.cmpf ogt, %v, %zero : f32
      cf.assert %fine, "not positive" """,
    "race": """(%x: memref<?xf32>) kernel {
      %t = gpu.thread_id x
      %v = memref.load %x[%t] : memref<?xf32>
      memref.store %v, %x[%c0] : memref<?xf32>""",
    "nothing": "() kernel {",
}
_CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8))


def launch(kernel, threads="%n", *args, shared=""):
    """An argument with no type is a `memref<?xf32>`."""
    typed = ", ".join(arg if ":" in arg else f"{arg} : memref<?xf32>" for arg in args)
    sizes = f"blocks in (%c1, %c1, %c1) threads in ({threads}, %c1, %c1)"
    shared = shared and f"dynamic_shared_memory_size {shared}"
    return f"gpu.launch_func @kernels::@{kernel} {sizes} {shared} {typed and f'args({typed})'}"


def window(name, source, size="%n", element="f32"):
    memref = f"memref<?x{element}>"
    place = f"offset: [0], sizes: [{size}], strides: [1]"
    return f"{name} = memref.reinterpret_cast {source} to {place} : {memref} to {memref}"


def program(functions, kernels=KERNELS):
    """A module with the kernels that are launched. Every function has a few constants `%cN`."""
    used = [name for name in kernels if f"::@{name} " in functions]
    inside = "\n".join(f"gpu.func @{name}{kernels[name]}\ngpu.return }}" for name in used)
    text = f"gpu.module @kernels {{\n{inside}\n}}\n{functions}"
    text = re.sub(r"(\.func @[^;]*?\{)(\n|$)", rf"\1 {_CONSTANTS}\2", text)
    return parse(f"module attributes {{gpu.container_module}} {{\n{text}\n}}", "test.mlir")


def executable(module, inputs, outputs, code, target, open_device):
    taken = parameters(inputs, "a")
    written = {n for n, parameter in enumerate(taken) if parameter.kind == "memref"}
    translation, given = translate(module, "main", host()), parameters(outputs, "r")
    return GpuExecutable(translation, code, target, open_device, taken, given, written)


def on_simulator(functions, inputs, outputs, kernels=KERNELS, device=Simulator):
    module, target = program(functions, kernels), resolve("cuda-sim")
    code = simulated.translate_kernels(module, target)
    return executable(module, inputs, outputs, code, target, lambda: device(code, target))


# Each of these is a module's functions, its parameters, and its results.

REVERSE = (
    f"""func.func @main(%x: memref<?xf32>, %r: memref<?xf32>) {{
      {launch("reverse", "%c8", "%x", "%r", "%c8 : index")}
      return
    }}""",
    "2x4xf32",
    "2x4xf32",
)

# Reverses twice, through the second half of the arena, and adds twice the weights.
THROUGH_THE_ARENA = (
    f"""memref.global constant @w : memref<8xf32> = dense<[1., 2., 3., 4., 5., 6., 7., 8.]>
    func.func @main(%x: memref<?xf32>, %r: memref<?xf32>, %arena: memref<128xi8>)
        attributes {{plait.arena}} {{
      %half = arith.constant 64 : index
      %two = arith.constant 2.0 : f32
      %t = memref.view %arena[%half][%c8] : memref<128xi8> to memref<?xf32>
      %weights = memref.get_global @w : memref<8xf32>
      %w = memref.cast %weights : memref<8xf32> to memref<?xf32>
      {launch("reverse", "%c8", "%x", "%t", "%c8 : index")}
      {launch("reverse", "%c8", "%t", "%r", "%c8 : index")}
      {launch("axpy", "%c8", "%two : f32", "%w", "%r")}
      return
    }}""",
    "8xf32",
    "8xf32",
)

AXPY = (
    f"""func.func @main(%at: memref<1xf32>, %x: memref<?xf32>, %y: memref<?xf32>,
        %n: index, %m: index) {{
      %a = memref.load %at[%c0] : memref<1xf32>
      {launch("axpy", "%n", "%a : f32", "%x", "%y")}
      return
    }}""",
    "f32 ?xf32 memref:?xf32",
    "",
)

# Returns one block twice, and then its argument.
DYNAMIC = (
    f"""func.func @main(%x: memref<?xf32>, %n: index)
        -> (memref<?xf32>, index, memref<?xf32>, index, memref<?xf32>, index) {{
      %r = gpu.alloc(%n) : memref<?xf32>
      {launch("reverse", "%n", "%x", "%r", "%n : index")}
      return %r, %n, %r, %n, %x, %n
          : memref<?xf32>, index, memref<?xf32>, index, memref<?xf32>, index
    }}""",
    "?xf32",
    "?xf32 1x?xf32 ?xf32",
)

CHECKED = (
    f"""func.func @main(%x: memref<?xf32>, %r: memref<?xf32>) {{
      {launch("positive", "%c8", "%x")}
      {launch("reverse", "%c8", "%x", "%r", "%c8 : index")}
      return
    }}""",
    "8xf32",
    "8xf32",
)

# The host reads what one kernel wrote, and writes what the next reads.
HOST_ACCESS = (
    f"""func.func @main(%x: memref<?xf32>, %y: memref<?xf32>) attributes {{plait.host_access}} {{
      %t = memref.alloc(%c8) : memref<?xf32>
      {launch("reverse", "%c8", "%x", "%t", "%c8 : index")}
      %last = memref.load %t[%c0] : memref<?xf32>
      %first = memref.load %y[%c0] : memref<?xf32>
      memref.store %first, %t[%c1] : memref<?xf32>
      {launch("axpy", "%c8", "%last : f32", "%t", "%y")}
      memref.dealloc %t : memref<?xf32>
      return
    }}""",
    "8xf32 memref:8xf32",
    "",
)


def filling(element, held=None):
    """Fills a result with a scalar. `held` is the parameters' name for the type."""
    functions = f"""func.func @main(%at: memref<1x{element}>, %r: memref<5x{element}>) {{
      %v = memref.load %at[%c0] : memref<1x{element}>
      gpu.memset %r, %v : memref<5x{element}>, {element}
      return
    }}"""
    return functions, held or element, f"5x{held or element}"
