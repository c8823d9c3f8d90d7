PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/base
	$(BIN)/streamclf demo

test: .venv/test
	$(BIN)/pytest -q

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

# One stamp for each extra of pyproject.toml.
.venv/test .venv/lint .venv/benchmark: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$(@F)]'
	@touch $@
