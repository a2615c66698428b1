"""Print the tables of docs/performance.md. Name parts to run only those. Run nothing beside it."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import default_run
import features
import kernel
import on_slurm
import population_updates
import scaling
import sessions
from commands import Row

PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "kernel": lambda _: kernel.iter_rows(),
    "updates": population_updates.iter_rows,
    "default": default_run.iter_rows,
    "simulate": features.iter_simulate_rows,
    "sessions": sessions.iter_rows,
    "studies": features.iter_study_rows,
    "files": features.iter_file_rows,
    "scaling": scaling.iter_rows,
    "slurm": on_slurm.iter_rows,  # It needs root, so it runs only when named.
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"Unknown part: {', '.join(unknown)}. The parts are: {', '.join(PARTS)}.")
    print("| Work | Measured |\n| --- | --- |")
    for part in sys.argv[1:] or list(PARTS)[:-1]:
        with tempfile.TemporaryDirectory() as directory:
            for work, measured in PARTS[part](Path(directory)):
                print(f"| {work} | {measured} |", flush=True)
