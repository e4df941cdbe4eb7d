PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Without bytecode, every command in the tests and benchmarks would compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo cluster-demo test lint check soak bench docs

demo: $(VENV)/.run
	$(BIN)/tuirunner demo

cluster-demo: $(VENV)/.dev
	$(BIN)/python -m scripts.cluster_demo

# The tests spend much of their time waiting, so even two cores have work for four at once.
test: $(VENV)/.dev
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

# The long form of the tests that try to break it. It takes over an hour on two cores.
SOAKED := tests/runner tests/keeper tests/cluster tests/store tests/jobspec tests/cli/test_fuzz.py tests/test_mutations.py
soak: $(VENV)/.dev
	SOAK=1 $(BIN)/pytest -n 2 --dist worksteal -rP --show-capture=stdout --timeout=7200 $(or $(ARGS),$(SOAKED))

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# The parts of the manual that are made from the code.
docs: $(VENV)/.dev
	for page in command_docs console_docs format_docs architecture_docs screenshots demo_film; do \
		$(BIN)/python -m scripts.$$page || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	@echo "Setting up $(VENV), which takes a little while"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	@echo "Setting up $(VENV) for development, which takes a little while"
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.run
