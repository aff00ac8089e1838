"""What a process has declared that a schedule's text only names, for the keys of compiled code."""

MEANINGS: dict[str, str] = {}
"""All that each declared name stands for, as text."""
