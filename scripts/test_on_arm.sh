#!/bin/sh
# Usage: test_on_arm.sh PYTHON
# Runs the checksum tests on an emulated ARM processor. PYTHON is an interpreter of this machine.
set -eu
python=$1
environment=$PWD/.venv-arm
system_libraries=/usr/aarch64-linux-gnu

if ! command -v qemu-aarch64 >/dev/null || [ ! -d "$system_libraries" ]; then
  echo "An emulator is required. Debian: apt install qemu-user libc6-arm64-cross" >&2
  exit 1
fi
if ! command -v micromamba >/dev/null; then
  echo "micromamba is required, to install a Python for aarch64 from conda-forge." >&2
  exit 1
fi

if [ ! "$environment/installed" -nt constraints.txt ]; then
  rm -rf "$environment"
  micromamba create --quiet --yes --no-pyc --prefix "$environment" --platform linux-aarch64 \
    --override-channels --channel conda-forge python=3.15 libstdcxx
  # Only what a simulation imports: Snakemake's dependency `immutables` has no wheel.
  "$python" -m pip install --quiet --constraint constraints.txt --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --target "$environment/lib/python3.15/site-packages" \
    chardet hypothesis llvmlite numpy pandas pyarrow pydantic pytest pyyaml rustworkx scipy tqdm
  touch "$environment/installed"
fi

qemu-aarch64 -L "$system_libraries" "$environment/bin/python3.15" -m pytest \
  tests/simulation/test_*_values.py tests/simulation/test_library_math.py
