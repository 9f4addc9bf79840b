"""`style=dialect`: a standalone MLIR project, with one def per op, verifiers and a lowering to linalg."""
