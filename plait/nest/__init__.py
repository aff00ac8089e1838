"""The loop level in memory: index arithmetic, scalar expressions and the loop tree."""
