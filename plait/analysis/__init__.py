"""Questions about loop nests, answered with isl."""
