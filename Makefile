# Each target first builds .venv from the pinned versions, if it is missing or out of date.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest

.PHONY: figures preview test test-slow test-install test-report test-slurm test-arm verify benchmark lint reference model-version

figures: .venv/installed
	$(BIN)/python -m snakemake --cores all

preview: .venv/installed
	$(BIN)/python -m snakemake --cores all --configfile studies/quick.yaml --directory runs/quick

test: .venv/installed-dev
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: .venv/installed-dev
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist worksteal -m slow

test-install: .venv/installed-dev
	$(PYTEST) -m install

test-report: .venv/installed-dev
	$(PYTEST) -m browser

test-slurm: .venv/installed-dev
	$(PYTEST) -m slurm

test-arm: .venv/installed
	sh scripts/test_on_arm.sh $(BIN)/python

verify: .venv/installed-dev
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist worksteal -m verify -rP --durations 10

benchmark: .venv/installed-dev .venv-numba/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	$(BIN)/python benchmarks/run.py $(ONLY)

lint: .venv/installed-dev
	$(BIN)/python -m ruff check
	$(BIN)/python -m ruff format --check
	PATH="$$PWD/$(BIN):$$PATH" $(BIN)/python -m snakefmt --check Snakefile workflow
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache

reference: .venv/installed
	$(BIN)/python scripts/write_reference.py

model-version: .venv/installed-dev
	$(BIN)/python scripts/record_model_version.py

.venv/installed: pyproject.toml constraints.txt
	@sh scripts/check_prerequisites.sh '$(PYTHON)'
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null \
		|| $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q scripts
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# A baseline of the benchmark. Numba needs an older NumPy than this project does.
.venv-numba/installed:
	$(PYTHON) -m venv --clear .venv-numba
	.venv-numba/bin/python -m pip install --quiet 'numba>=0.68'
	touch $@
