"""Runs generated programs on the interpreter, the CPU, the GPU simulator and upstream MLIR.

`python -m differential --programs 20000`, in `tests`, is the long mode.
"""
