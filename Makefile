PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

# The tests start many processes, and each would otherwise compile all its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all soak bench lint format generate screenshots constraints up down

install: $(VENV)/.installed

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group test --group lint
	touch $@

$(VENV)/.demo: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) --editable ".[demo]"
	touch $@

# Only the console's checks need Node. Without it, they are skipped with that reason.
node_modules/.installed: package.json package-lock.json
	@if command -v npm >/dev/null; then npm ci --silent --no-audit --no-fund && touch $@; fi

# Flags go in ARGS, as in: make demo ARGS="--port 9000"
demo: $(VENV)/.demo
	$(BIN)/obagent demo $(ARGS)

test: install node_modules/.installed
	$(PYTEST) -m "not slow" $(ARGS)
	@echo "The slow tests were left out. make test-all runs them too."

test-all: install node_modules/.installed
	$(PYTEST) $(ARGS)

soak: install
	OBAGENT_TEST_SOAK=1 $(BIN)/pytest -s tests/collector/server/test_faults.py -k exactly_once

bench: install
	$(BIN)/python -m tests.bench $(ARGS)

lint: install node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if [ -d node_modules ]; then npm run --silent lint; else echo "No npm: JavaScript not checked."; fi

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@if [ -d node_modules ]; then npm run --silent format; fi

generate: install
	$(BIN)/python semconv/generate.py
	$(BIN)/python -m tests.manual.command_reference
	$(BIN)/python -m tests.promises.surface

screenshots: install
	$(BIN)/python docs/pictures/take.py

constraints: | $(UV)
	echo uv | $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml - --all-extras --group test --group lint --output-file constraints.txt

up:
	deploy/up.sh

down:
	docker compose --file deploy/compose.yaml down
