"""Times plait-opt beside xdsl-opt: starting and ending on a short file, and reading a long one."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import in_turns

TOOLS = "plait-opt", "xdsl-opt"


def program(ops: int) -> str:
    lines = ["func.func @main(%v0: f32, %a: memref<64xf32>, %i: index) -> f32 {"]
    forms = [
        "arith.mulf {x}, %v0 : f32",
        "arith.constant 1.5 : f32",
        "arith.addf {x}, {x} : f32",
        "memref.load %a[%i] : memref<64xf32>",
        "math.exp {x} : f32",
    ]
    lines += [f"  %v{n + 1} = {forms[n % 5].format(x=f'%v{n}')}" for n in range(ops)]
    return "\n".join([*lines, f"  return %v{ops} : f32", "}", ""])


def main() -> None:
    print(f"| Seconds to read, verify and print | {' | '.join(TOOLS)} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path, scripts = Path(folder, "program.mlir"), Path(sys.executable).parent
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        for label, ops in [("10 lines", 7), ("20,000 ops", 20_000)]:
            path.write_text(program(ops))
            seconds = in_turns({tool: partial(run, [scripts / tool, path]) for tool in TOOLS}, 3)
            print(f"| {label} | {' | '.join(f'{each:.2f}' for each in seconds.values())} |")


if __name__ == "__main__":
    main()
