"""Compiled code does not check its indices, so it is run with a guard page beside each array."""

import ctypes
import mmap
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from altruism.simulation.llvm import jit

PROT_NONE = 0
RATES = {"noise": 0.1, "learning_rate_dispersion": 0.2}
ULTIMATUM = {"rule_file": str(Path(__file__).parents[1] / "data/rules/ultimatum.py")}
# The cells of a row share one kernel, where their scan widths are equal.
CELLS = [
    *({"agents": count, **RATES} for count in (2, 3, 63, 64, 65, 1025, 2049)),
    *({"agents": count, "tracked_agent_count": 2, **ULTIMATUM} for count in (2, 33, 1025)),
    *({"agents": count, "network": "barabasi_albert", **ULTIMATUM} for count in (17, 300)),
    *(
        {"agents": count, "network": "erdos_renyi", "mean_degree": 20, **RATES}
        for count in (21, 257)
    ),
]


def copy_beside_guard_page(array, is_guard_after):
    page_size = mmap.PAGESIZE
    guard_offset = (array.nbytes // page_size + 2) * page_size
    memory = np.frombuffer(mmap.mmap(-1, guard_offset + page_size), np.uint8)
    for offset in (0, guard_offset):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, page_size, PROT_NONE) == 0
    start = guard_offset - array.nbytes if is_guard_after else page_size
    return memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


def bind_with_guard_pages(emit_body, key, *arguments, bind_compiled=jit.bind_compiled):
    """Each call runs twice: with the arrays before a guard page, and with them after one."""

    def run_function():
        for is_guard_after in (False, True):
            pairs = []
            status = bind_compiled(
                emit_body, key, *copy_arguments(arguments, pairs, is_guard_after)
            )()
        for array, copy in pairs:
            if array.flags.writeable:
                array[...] = copy
        return status

    return run_function


def copy_arguments(argument, pairs, is_guard_after):
    if isinstance(argument, tuple):
        items = [copy_arguments(item, pairs, is_guard_after) for item in argument]
        return getattr(argument, "_make", tuple)(items)
    if isinstance(argument, np.ndarray):
        pairs.append((argument, copy_beside_guard_page(argument, is_guard_after)))
        pairs[-1][1][...] = argument
        return pairs[-1][1]
    return argument


def simulate_cells_and_overrun():
    jit.bind_compiled = bind_with_guard_pages
    from support.probes import simulate_records  # The engine must import the replacement.

    for cell in CELLS:
        for replicate_count in (1, 9):
            simulate_records(replicate_count, steps=130, **cell)
    print("simulated", flush=True)
    jit.call_compiled(lambda values: values.__setitem__(3, 1), "overrun", np.zeros(3))


def test_no_kernel_leaves_its_arrays_and_an_overrun_is_detected():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-X", "faulthandler", __file__]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout == "simulated\n", result.stderr
    assert -result.returncode in (signal.SIGSEGV, signal.SIGBUS)


if __name__ == "__main__":
    simulate_cells_and_overrun()
