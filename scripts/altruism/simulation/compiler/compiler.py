"""Compile and verify a traced function, and explain a game in which it failed."""

import dataclasses
import threading
from collections.abc import Sequence

from altruism.simulation.compiler.machine_code import (
    apply_to_rows,
    compile_row_function,
)
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.compiler.verification import verify_block_function

__all__ = ["compile_block_function", "describe_failure"]

_lock = threading.Lock()
_verified_addresses: dict[str, int] = {}


def compile_block_function(function: BlockFunction) -> int:
    """The address of the verified C function that `codegen.build_row_module` describes."""
    if function.key not in _verified_addresses:  # A cached function does not wait for the lock.
        with _lock:
            if function.key not in _verified_addresses:
                verify_block_function(function)
                _verified_addresses[function.key] = compile_row_function(function)
    return _verified_addresses[function.key]


def describe_failure(function: BlockFunction, failure: Sequence[float]) -> str:
    """Describe the first check that fails for the inputs, and then the step, in `failure`."""
    inputs = dict(zip(function.inputs, map(float, failure), strict=False))
    step = int(failure[len(inputs)])
    for check in function.checks:
        # A function of this check alone, which returns the values that its message quotes.
        probe = dataclasses.replace(function, results=check.values, checks=(check,))
        values, has_failed = apply_to_rows(probe, inputs, 1, step)
        if has_failed[0]:
            message = check.message.format(*(f"{value:.9g}" for value in values[0]))
            type_names = list(function.specialization.rule.agent_types)
            arguments = [
                f"{name}={type_names[int(value)] if name.endswith('.type') else f'{value:.9g}'}"
                for name, value in inputs.items()
            ]
            return f"{check.location.format_message(message)}\nStep {step}: {', '.join(arguments)}"
    raise AssertionError(f"No check of the rule fails for {inputs}.")
