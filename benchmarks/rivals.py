"""Run the programs in baselines/. Each prints its own CPU nanoseconds per game."""

import importlib.util
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from altruism.arrays import Array
from altruism.layout import PROJECT
from altruism.parameters import Parameters

_SOURCE_DIRECTORY = Path(__file__).with_name("baselines")
_NUMBA_PYTHON = PROJECT / ".venv-numba/bin/python"
_BUILD_DIRECTORY = tempfile.TemporaryDirectory()


def _read_nanoseconds(*command: object, input_text: str = "") -> float:
    arguments = list(map(str, command))
    result = subprocess.run(arguments, input=input_text, capture_output=True, text=True, check=True)
    lines = (result.stdout + result.stderr).splitlines()
    return next(float(line.split()[0]) for line in lines if line.endswith("ns per game"))


@cache
def _build_c_program(name: str, cpu: str) -> Path:
    program = Path(_BUILD_DIRECTORY.name, f"{name}-{cpu}")
    flags = ["-O3", f"-march={cpu}", "-ffast-math"]
    subprocess.run(
        ["cc", *flags, _SOURCE_DIRECTORY / f"{name}.c", "-lm", "-o", program], check=True
    )
    return program


def _get_rates(parameters: Parameters) -> tuple[float, float, float]:
    return parameters.learning_rate, parameters.habituation, parameters.noise


def measure_scalar_c(parameters: Parameters, replicate_count: int, cpu: str = "native") -> float:
    """scalar.c has no dispersion: it gives every agent the mean rates."""
    counts = parameters.type_counts
    sizes = (counts.envious, counts.free_riders, parameters.agents, replicate_count)
    program = _build_c_program("scalar", cpu)
    return _read_nanoseconds(program, *_get_rates(parameters), *sizes, 1, parameters.transient)


def measure_network_c(parameters: Parameters, edges: Array, cpu: str = "native") -> float:
    sizes = (parameters.agents, parameters.transient + parameters.window, 1)
    edge_text = "".join(f"{first} {second}\n" for first, second in edges.tolist())
    program = _build_c_program("network", cpu)
    return _read_nanoseconds(program, *_get_rates(parameters), *sizes, 1, input_text=edge_text)


def find_interpreter(library: str) -> Path | None:
    """The Python that has `library`, if `make benchmark` has installed it."""
    if library == "numba":
        return _NUMBA_PYTHON if _NUMBA_PYTHON.exists() else None
    return Path(sys.executable) if importlib.util.find_spec(library) else None


def measure_python_script(python: Path, name: str, parameters: Parameters, *sizes: int) -> float:
    script = _SOURCE_DIRECTORY / name
    return _read_nanoseconds(python, script, *_get_rates(parameters), *sizes)
