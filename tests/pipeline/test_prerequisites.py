"""`make` names what a machine lacks before it installs anything."""

import os
import subprocess
import sys

import pytest

from support.study import ROOT


@pytest.mark.parametrize(
    ("system", "machine", "is_refused"),
    [("Darwin", "x86_64", True), ("Darwin", "arm64", False), ("Linux", "x86_64", False)],
)
def test_only_an_intel_mac_is_refused(tmp_path, system, machine, is_refused):
    (tmp_path / "platform.py").write_text(
        f"system = lambda: {system!r}\nmachine = lambda: {machine!r}\n"
    )
    result = subprocess.run(
        ["sh", ROOT / "scripts/check_prerequisites.sh", sys.executable],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert bool(result.returncode) == is_refused
    assert ("Linux container" in result.stderr) == is_refused
