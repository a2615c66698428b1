"""Compile a loaded rule for one cell, or refuse it.

`program` calls the entry points through `tracing`, which gives a `graph` of `operations`. These
modules import neither NumPy nor llvmlite. `codegen` turns the graph into vector instructions, and
`verification` compares their results with those of the interpreted rule.
"""
