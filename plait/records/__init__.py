"""What tuning has found, and how it is matched to a program's kernels and applied to them."""
