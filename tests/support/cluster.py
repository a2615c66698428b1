"""Start and stop the temporary SLURM of slurm/."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).with_name("slurm") / "slurm.sh"
# The shipped profile, on a node that has two cores and no accounting database.
OPTIONS = [
    *("--profile", "profiles/slurm", "--set-threads", "simulate=2"),
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
]


@contextlib.contextmanager
def start_slurm():
    """Yield the prefix of a command that should run with access to the cluster."""
    with tempfile.TemporaryDirectory() as directory:
        script = ["env", f"SLURM_RUN={directory}", "bash", str(SCRIPT)]
        try:
            subprocess.run([*script, "start"], check=True)
            yield [*script, "run"]
        finally:
            subprocess.run([*script, "stop"])
