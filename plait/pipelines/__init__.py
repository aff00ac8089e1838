"""Finds passes by name, reads pipelines in mlir-opt's syntax, and runs them."""
