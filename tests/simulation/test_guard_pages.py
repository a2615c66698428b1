"""Compiled code does not check its indices, so it is run with a guard page beside each array."""

import ctypes
import mmap
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from altruism.simulation.llvm import jit

PROT_NONE = 0
RATES = {"noise": 0.1, "learning_rate_dispersion": 0.2}
ULTIMATUM = {"rule_file": str(Path(__file__).parents[1] / "data/rules/ultimatum.py")}
REWIRING = {"rule_file": str(Path(__file__).parents[1] / "data/rules/rewiring.py")}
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


def iter_awkward_cells():
    """Sizes around a vector, a block and a chunk, on extreme graphs, in both precisions."""
    float32 = {"noise": 0.1, "free_rider_share": 0.01, "tracked_agent_count": 2, "steps": 6}
    for values in (float32, {"noise": 0.1, "steps": 6, **REWIRING}):
        for count in (2, 3, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 1023, 1024, 1025, 2049):
            path = [(node, node + 1) for node in range(count - 1)]
            star = [(0, node) for node in range(1, count)]
            for edges in (None, path, star, path[:1]):
                yield values | {"agents": count, "edges": edges}
    yield float32 | {"network": "erdos_renyi", "agents": 67, "mean_degree": 66}
    yield float32 | {"network": "lattice", "agents": 256**2}  # the first size with 32-bit nodes
    for count in (3, 33, 1025):  # These reach the test for a frozen population.
        yield {"agents": count, "habituation": 1, "steps": 300}


def simulate_cells_and_overrun(selection, index_offset):
    jit.bind_compiled = bind_with_guard_pages
    from altruism import simulate_sessions
    from altruism.simulation.protocol import ProtocolEmitter
    from support.probes import simulate_records  # The engine must import the replacement.

    if index_offset:
        emit_point = ProtocolEmitter._emit_record_point
        ProtocolEmitter._emit_record_point = lambda self, replicate, index: emit_point(
            self, replicate, index + index_offset
        )
    for cell in iter_awkward_cells() if selection == "awkward" else CELLS:
        for replicate_count in (1, 9):
            simulate_records(replicate_count, **{"steps": 130} | cell)
    for count in (3, 17) if selection == "awkward" else ():
        simulate_sessions(sessions=3, agents=count, rounds=3, response_noise=0.1, threads=1)
    print("simulated", flush=True)
    jit.call_compiled(lambda values: values.__setitem__(3, 1), "overrun", np.zeros(3))


def run_until_overrun(selection, index_offset=0):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-X", "faulthandler", __file__, selection, str(index_offset)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert -result.returncode in (signal.SIGSEGV, signal.SIGBUS), result.stderr
    return result


@pytest.mark.parametrize("selection", ["usual", pytest.param("awkward", marks=pytest.mark.slow)])
def test_no_kernel_leaves_its_arrays_and_an_overrun_is_detected(selection):
    result = run_until_overrun(selection)
    assert result.stdout == "simulated\n", result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("index_offset", [1, -1])
def test_a_kernel_whose_index_is_off_by_one_is_stopped(index_offset):
    result = run_until_overrun("usual", index_offset)
    assert result.stdout == "" and "in run_function" in result.stderr


if __name__ == "__main__":
    simulate_cells_and_overrun(sys.argv[1], int(sys.argv[2]))
