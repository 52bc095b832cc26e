PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint test-slurm bench lock clean

demo: $(READY)
	$(BIN)/inference run config/challenger.yaml

test: $(READY)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint --dry-run

# Needs root on Debian or Ubuntu: it installs SLURM's packages.
test-slurm: $(READY)
	tests/pipeline/slurm/run.sh

bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

clean:
	rm -rf .venv .snakemake .mypy_cache .pytest_cache .ruff_cache dist

# pip compiles bytecode on one core; compileall uses them all. Some packages ship files that do not compile.
$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11, 3.12 or 3.13 is needed: try make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib inference || true
	touch $@
