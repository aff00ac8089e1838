"""The `plait` and `plait-opt` commands."""
