"""`plait.tune`: a measured search among the schedules that the checker has passed.

`records.division` cuts a program into kernels. For each, `space` drafts candidates, `model` ranks
them, and `jobs` compiles and times them in a `sandbox`. `search` shares out the budget.
"""
