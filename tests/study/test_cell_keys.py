"""A cell's key changes when its values can, and only then."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from altruism import digests
from altruism.parameters import DEFAULTS, Parameters
from altruism.store import model_version
from altruism.store.cells import Cell
from support.study import replace_text

NEW_PARAMETER = "    added: Share = Field(0.25)\n    learning_rate: Share"


def compute_key_in(clone):
    script = (
        "from altruism.parameters import Parameters; from altruism.store.cells import Cell;"
        "print(Cell(Parameters(noise=0.1), 2017).key)"
    )
    environment = os.environ | {"PYTHONPATH": str(clone.directory / "scripts")}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)[:-1]


def test_the_shipped_source_is_recorded():
    record = json.loads(model_version.RECORD_PATH.read_bytes())
    assert (record["source_digest"], record["defaults"]) == (
        digests.get_simulation_digest(),
        DEFAULTS,
    ), "If the change keeps all values, run `make model-version`. See docs/architecture.md."


@pytest.mark.parametrize(
    ("file", "old", "new", "keeps_key"),
    [
        ("simulation/rule.py", "Equation 1, held", "The first equation, held", True),
        ("simulation/rule.py", "\nENVIOUS_CAP", "\n# A comment.\n\nENVIOUS_CAP", True),
        ("parameters.py", "    learning_rate: Share", NEW_PARAMETER, True),
        ("simulation/rule.py", "ENVIOUS_CAP = 0.5", "ENVIOUS_CAP = 0.4", False),
        ("simulation/kernel/__init__.py", '"""\n', '"""\nEDITED = True\n', False),
        (
            "parameters.py",
            "learning_rate_dispersion: Share = Field(\n        0.0",
            "learning_rate_dispersion: Share = Field(0.5",
            False,
        ),
    ],
)
def test_an_edit_changes_the_key_only_if_it_can_change_values(clone, file, old, new, keeps_key):
    replace_text(clone.directory / "scripts/altruism" / file, old, new)
    assert (compute_key_in(clone) == Cell(Parameters(noise=0.1), 2017).key) == keeps_key


def test_a_field_that_a_new_python_adds_to_the_syntax_tree_changes_no_digest(monkeypatch):
    sources = {Path("a.py"): b"import math\nx = 0"}
    expected = digests.compute_code_digest(sources)
    monkeypatch.setattr(ast.Import, "added", 0, raising=False)
    iter_fields = ast.iter_fields
    monkeypatch.setattr(ast, "iter_fields", lambda node: [*iter_fields(node), ("added", 0)])
    assert digests.compute_code_digest(sources) == expected
    for other in (b"False", b"0.0", b"''", b"None"):
        assert digests.compute_code_digest({Path("a.py"): b"import math\nx = " + other}) != expected
