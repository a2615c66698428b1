"""Everything that decides a simulated value.

`rule.py` is the model, and the one file here that a reader of the paper needs. `rules/` compiles
it, `protocol.py` defines a run, and `replicates.py` is the entry point.
"""
