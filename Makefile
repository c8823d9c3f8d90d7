PYTHON ?= python3
ROUNDS ?= 10
BIN := .venv/bin

.PHONY: demo test lint fuzz

demo: .venv/base
	$(BIN)/streamclf demo

test: .venv/test
	$(BIN)/pytest -q

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The property tests with many more seeds, on kernels that check every index, with junk in new memory.
fuzz: .venv/test
	NUMBA_BOUNDSCHECK=1 MALLOC_PERTURB_=90 FUZZ_ROUNDS=$(ROUNDS) $(BIN)/pytest -q tests/text tests/models tests/messages

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

# One stamp for each extra of pyproject.toml.
.venv/test .venv/lint .venv/benchmark: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$(@F)]'
	@touch $@
