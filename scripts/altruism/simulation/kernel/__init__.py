"""The compiled part of the simulation: memory layout, random numbers, matching and games.

A function named `emit_*` runs once, at compile time, and generates LLVM instructions through
`emitter.py`. docs/kernel.md explains the design.
"""
