"""Compiles generated PyTorch networks, at sizes where the automatic scheduler's rules apply.

`python -m layer_fuzz --networks 500`, in `tests`, is the long mode. It needs the `torch` extra.
"""
