"""From scheduled loop nests down to LLVM IR."""
