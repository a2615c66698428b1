"""Emit LLVM instructions from Python, compile them, and call the result on NumPy arrays.

A function named `emit_*` runs once, at compile time. Nothing here knows the model.
"""
