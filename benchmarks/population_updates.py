"""The cost of a one-line `update_population` at N = 1,000, measured as in kernel.py."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import rivals
from commands import Row
from kernel import (
    BASE_VALUES,
    PAIR_COUNT,
    PYTHON_CASES,
    format_comparison,
    measure_kernel,
    measure_ratio,
)

from altruism.layout import PROJECT
from altruism.simulation.model import Model
from altruism.simulation.rules import load_rule

_MESSAGE_RULE = PROJECT / "studies/rules/peer_message.py"
_BARE_RULE = "def update_population(population, rng, model):\n    population.donations *= 0.999\n"


def _build_model(rule_file: Path | None, interval: int = 1) -> Model:
    rule = load_rule(rule_file)
    values = BASE_VALUES | {"population_update_interval": interval}
    return Model(rule.parameter_class.model_validate(values), rule)


def iter_rows(directory: Path) -> Iterator[Row]:
    bare_rule, without_update = directory / "bare.py", directory / "without_update.py"
    bare_rule.write_text(_BARE_RULE)
    # Under another name and with other arguments, the function is not an entry point.
    signature = "update_population(population, rng, model)"
    without_update.write_text(_MESSAGE_RULE.read_text().replace(signature, "unused(population)"))
    for label, rule_file, baseline_file, baseline_name in (
        ("`peer_message.py`", _MESSAGE_RULE, without_update, "without its `update_population`"),
        ("Only an `update_population`", bare_rule, None, "of the paper's rule, in float32"),
    ):
        models = _build_model(baseline_file), _build_model(rule_file, 100)
        baseline, variant = (partial(measure_kernel, model) for model in models)
        variant()  # This compiles the kernel.
        ratio = measure_ratio(baseline, variant, PAIR_COUNT)[2]
        yield f"{label}, every 100 steps", f"{ratio:.2f} of the time {baseline_name}"

    model, (script, sizes) = _build_model(_MESSAGE_RULE), PYTHON_CASES["NumPy"]
    python = Path(sys.executable)
    numpy_loop = partial(rivals.measure_python_script, python, script, model.parameters, *sizes)
    yield "`peer_message.py`, in every step", format_comparison(model, "NumPy", numpy_loop, 3)
