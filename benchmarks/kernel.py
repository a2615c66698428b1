"""The kernel's CPU time for each game played, beside the baselines: python benchmarks/kernel.py.

The speed of a shared machine changes by the second. So the kernel and its baseline are timed
alternately, and a row gives the median of their ratios. Compilation is not timed.
"""

import math
import os
import platform
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median

import rivals
from commands import Row

from altruism.layout import PROJECT
from altruism.parameters import Parameters, ParameterValue
from altruism.simulation.kernel.network import NetworkMatching
from altruism.simulation.llvm.jit import get_lane_count
from altruism.simulation.model import Model
from altruism.simulation.networks import build_edges
from altruism.simulation.replicates import run_batches
from altruism.simulation.rules import load_rule

type Values = dict[str, ParameterValue]
type Timer = Callable[[], float]  # returns nanoseconds per game

AVX2 = "x86-64-v3"
PAIR_COUNT = 7
BASE_VALUES: Values = {"learning_rate": 0.37, "habituation": 0.62, "noise": 0.08}
NETWORK_VALUES: Values = {"network": "erdos_renyi", "transient": 3000}
C_CASES: dict[str, Values] = {
    "N = 1,000": {},
    "N = 50": {"agents": 50},
    "N = 60": {"agents": 60},
    "N = 101": {"agents": 101},
    "N = 135": {"agents": 135},
    "N = 30,000": {"agents": 30_000, "transient": 0},
    "Dispersed rates": {"learning_rate_dispersion": 0.1, "habituation_dispersion": 0.1},
    "`loss_aversion.py`": {"rule_file": str(PROJECT / "studies/rules/loss_aversion.py")},
    "`ultimatum.py`": {"rule_file": str(PROJECT / "studies/rules/ultimatum.py")},
    "Erdős–Rényi, degree 4": NETWORK_VALUES,
    "Erdős–Rényi, degree 16": NETWORK_VALUES | {"mean_degree": 16},
    "Erdős–Rényi, degree 4, N = 30": NETWORK_VALUES | {"agents": 30},
    "Lattice, N = 1,024": NETWORK_VALUES | {"network": "lattice", "agents": 1024},
    "Barabási–Albert, degree 4": NETWORK_VALUES | {"network": "barabasi_albert"},
}
VARIANT_CASES: dict[str, Values] = {
    "Additive noise": {"noise_rule": "additive"},
    "Lapses": {"noise_rule": "lapse"},
    "No noise": {"noise": 0, "habituation": 0},
    "Every type of agent": {
        "envious_share": 0.1,
        "free_rider_share": 0.02,
        "egalitarian_share": 0.05,
    },
    "Decay to zero, by free-riders": {"free_rider_share": 0.03},
    "Decay to zero, by h = 0": {"habituation": 0, "noise": 0.3},
    "l = 0.001, which takes float64": {"learning_rate": 0.001},
    "Ten tracked agents": {"tracked_agent_count": 10},
    "`loss_aversion.py`, in float64": C_CASES["`loss_aversion.py`"],
    "A power of the stimulus": {"rule_file": str(PROJECT / "benchmarks/rules/stimulus_power.py")},
}
# For each library: its script, and the script's step count and replicate count.
PYTHON_CASES = {
    "Numba": ("numba_loop.py", (11_000, 2)),
    "NumPy": ("numpy_loop.py", (100, 100)),
    "JAX": ("jax_scan.py", (200, 20)),
    "Mesa": ("mesa_model.py", (500,)),
}


def build_model(values: Values) -> Model:
    rule = load_rule(str(values.get("rule_file", "")))
    return Model(rule.parameter_class.model_validate(BASE_VALUES | values), rule)


def count_replicates(parameters: Parameters, game_count: float) -> int:
    step_count = parameters.transient + parameters.window
    return math.ceil(game_count / (step_count * (parameters.agents // 2)))


def measure_kernel(model: Model) -> float:
    """Nanoseconds per game over whole runs, with their graphs, initial states and trajectories."""
    replicate_count = count_replicates(model.parameters, 6e6 if model.has_network else 5e7)
    start_time, game_count = time.process_time(), 0
    for batch in run_batches(model, 1, range(replicate_count)):
        if isinstance(batch.matching, NetworkMatching):
            game_count += int(batch.matching.buffers.game_counts.sum())
        else:
            game_count += int(batch.results.played_steps.sum()) * (model.parameters.agents // 2)
    return (time.process_time() - start_time) / game_count * 1e9


def measure_ratio(first: Timer, second: Timer, pair_count: int) -> tuple[float, float, float]:
    """The median times of both, and the median ratio of the second's time to the first's."""
    first()  # This compiles the kernel.
    firsts, seconds = zip(*((first(), second()) for _ in range(pair_count)), strict=True)
    return (
        median(firsts),
        median(seconds),
        median(b / a for a, b in zip(firsts, seconds, strict=True)),
    )


def format_comparison(model: Model, name: str, baseline: Timer, pair_count: int) -> str:
    kernel_time, baseline_time, ratio = measure_ratio(
        partial(measure_kernel, model), baseline, pair_count
    )
    return f"{kernel_time:.2f} ns a game; {name} {baseline_time:,.1f} ns, {ratio:,.2f}× as long"


def compare_with_c(cpu: str) -> list[Row]:
    """Build both programs for `cpu`. The process must not have compiled a kernel yet."""
    # The cores of a shared machine differ in speed, so both programs run on the same one.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if cpu != "native":
        os.environ["ALTRUISM_CPU"] = cpu
    build = "AVX2" if cpu == AVX2 else "AVX-512" if get_lane_count() == 16 else "native"
    rows = []
    for label, values in C_CASES.items():
        model = build_model(values)
        if model.has_network:
            name, edges = "network.c", build_edges(model, 1, 0)
            baseline = partial(rivals.measure_network_c, model.parameters, edges, cpu)
        else:
            name, replicate_count = "scalar.c", count_replicates(model.parameters, 5e6)
            baseline = partial(rivals.measure_scalar_c, model.parameters, replicate_count, cpu)
        rows.append((f"{label}, {build}", format_comparison(model, name, baseline, PAIR_COUNT)))
    return rows


def iter_rows() -> Iterator[Row]:
    for cpu in [AVX2, "native"] if platform.machine() == "x86_64" else ["native"]:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            yield from process.submit(compare_with_c, cpu).result()

    model = build_model({})
    for library, (script, sizes) in PYTHON_CASES.items():
        if python := rivals.find_interpreter(library.lower()):
            baseline = partial(
                rivals.measure_python_script, python, script, model.parameters, *sizes
            )
            yield f"N = 1,000, against {library}", format_comparison(model, library, baseline, 3)
        else:
            yield f"N = 1,000, against {library}", "Not run: `make benchmark` installs the library"
    for label, values in VARIANT_CASES.items():
        variant = partial(measure_kernel, build_model(values))
        ratio = measure_ratio(partial(measure_kernel, model), variant, PAIR_COUNT)[2]
        yield label, f"{ratio:.2f} of the time at N = 1,000"


if __name__ == "__main__":
    for work, result in iter_rows():
        print(f"| {work} | {result} |", flush=True)
