# Pereda et al. (2017), "The emergence of altruism as a social norm". See README.md.

import sys
from pathlib import Path

# Use this directory's code, even if the environment has another copy installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir), "scripts").resolve()))


# Reads and validates config.yaml, and includes the rules of each stage.
include: "workflow/main.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,
