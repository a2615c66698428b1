"""Record that the present simulation source gives the released values.

Run it after a change to scripts/altruism/simulation/ that must not invalidate stored cells.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from altruism.digests import SIMULATION_SOURCES, compute_text_digest, get_simulation_digest
from altruism.parameters import Parameters
from altruism.store.model_version import RECORD_PATH

GUARD_TESTS = (
    "tests/simulation/test_released_values.py",
    "tests/simulation/test_extension_values.py",
    "tests/simulation/test_rule_values.py",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-check", action="store_true", help="skip the tests of the values")
    if not parser.parse_args().no_check:
        command = [sys.executable, "-m", "pytest", "--quiet", *GUARD_TESTS]
        if subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
            sys.exit("Nothing was recorded: the source does not give the released values.")
    record = json.loads(RECORD_PATH.read_bytes())
    record["source_digest"] = get_simulation_digest()
    record["text_digest"] = compute_text_digest(SIMULATION_SOURCES)
    record["defaults"] = Parameters().model_dump(mode="json")
    RECORD_PATH.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
