#!/bin/sh
# Usage: check_prerequisites.sh PYTHON
# Fails, and names what to install, unless PYTHON can build this project's environment.
python=$1

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; then
  version=$("$python" --version 2>/dev/null) || version="not installed"
  echo "Python 3.15 or later is required, but $python is $version." >&2
  echo "Install Python 3.15, then run: make PYTHON=python3.15" >&2
  exit 1
fi

"$python" - <<'END'
import os, pathlib, platform, shutil, sys, sysconfig

if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    sys.exit(
        "This Python is for an Intel Mac, for which the library llvmlite has no wheel.\n"
        "On an Intel Mac, run `make` in a Linux container or virtual machine.\n"
        "On Apple silicon, install a Python for arm64, then run: make PYTHON=path/to/python3.15"
    )

reason = "Snakemake's dependency `immutables` is built from source."
compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]
if not shutil.which(compiler):
    sys.exit(
        f"A C compiler is required, but `{compiler}` is not on PATH. {reason}\n"
        "Debian or Ubuntu: apt install gcc. macOS: xcode-select --install. Or set CC."
    )
if not pathlib.Path(sysconfig.get_path("include"), "Python.h").exists():
    sys.exit(
        f"Python's C headers are required, but Python.h is missing. {reason}\n"
        "Debian or Ubuntu: apt install python3.15-dev"
    )
END
