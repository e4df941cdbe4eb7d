PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Without bytecode, every command in the tests and benchmarks would compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint check

demo: $(VENV)/.run
	$(BIN)/tuirunner demo

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.run
