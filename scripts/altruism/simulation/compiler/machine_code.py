"""Compile a traced function on its own, and call it on NumPy arrays."""

import ctypes
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from altruism.simulation.compiler.codegen import LANE_COUNT, build_row_module
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.llvm.jit import compile_module

_POINTER, _INT64 = ctypes.c_void_p, ctypes.c_int64
_RowFunction = ctypes.CFUNCTYPE(
    ctypes.c_int32, _INT64, _POINTER, _POINTER, _INT64, _POINTER, _POINTER
)

_addresses: dict[str, int] = {}


def compile_row_function(function: BlockFunction) -> int:
    """The address of the C function that `build_row_module` describes. It is not verified."""
    if function.key not in _addresses:
        _addresses[function.key] = compile_module(build_row_module(function, "apply"), "apply")
    return _addresses[function.key]


def apply_to_rows(
    function: BlockFunction, inputs: Mapping[str, ArrayLike], count: int, step: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the outputs, of shape (count, results), and whether each row fails a check."""
    compiled = _RowFunction(compile_row_function(function))
    nodes = [*function.input_nodes.values(), *function.results]
    rows = [np.zeros(count + LANE_COUNT, node.type) for node in nodes]
    for name, row in zip(function.inputs, rows, strict=False):
        row[:count] = inputs[name]
    pointers = np.array([row.ctypes.data for row in rows], np.uintp)
    constants, failure = np.array(function.constants), np.zeros(len(rows) + 1)
    active = np.zeros(count, np.uint8)

    def call_function() -> bool:
        addresses = [array.ctypes.data for array in (pointers, constants, active, failure)]
        return bool(compiled(count, *addresses[:2], step, *addresses[2:]))

    has_failed = np.zeros(count, np.bool_)
    for index in range(count):
        active[index] = 1
        has_failed[index] = call_function()
        active[index] = 0
    call_function()
    outputs = np.array([row[:count] for row in rows[len(function.inputs) :]], np.float64)
    return outputs.reshape(-1, count).T, has_failed
