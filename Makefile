PYTHON ?= python3
ROUNDS ?= 10
FUZZED ?= tests/text tests/models tests/guard tests/tags tests/messages
BIN := .venv/bin

.PHONY: demo test lint fuzz image unusable

demo: .venv/base
	$(BIN)/streamclf demo

test: .venv/test
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The property tests with many more seeds, on kernels that check every index, with junk in new memory.
fuzz: .venv/test
	NUMBA_BOUNDSCHECK=1 MALLOC_PERTURB_=90 FUZZ_ROUNDS=$(ROUNDS) $(BIN)/pytest -q -n auto --dist worksteal -p no:cacheprovider $(FUZZED)

# Builds the Dockerfile on a stand-in for its base, and runs the services in it. It needs root, and Debian's buildah,
# mmdebstrap, qemu-user-static and redis-server.
image: .venv/test
	CI=true $(BIN)/pytest -q tests/image/check.py

# An environment that is broken, or that too old a Python made, is made again.
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
.venv/pyvenv.cfg: $(shell $(BIN)/python -c 'import pip; $(NEW_ENOUGH)' 2>/dev/null || echo unusable)
	@$(PYTHON) -c '$(NEW_ENOUGH)' || { echo 'Python 3.11 or later is needed. Name one: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/base: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install -q -e .
	@touch $@

# One stamp for each extra of pyproject.toml.
.venv/test .venv/lint .venv/benchmark: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install -q -e '.[$(@F)]'
	@touch $@
