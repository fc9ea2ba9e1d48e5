PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv

.PHONY: install demo test lint format generate constraints

install: $(VENV)/.installed

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt \
		--editable . --requirements pyproject.toml --all-extras --group test --group lint
	touch $@

# Flags go in ARGS, as in: make demo ARGS="--port 9000"
demo: install
	$(BIN)/obagent demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

generate: install
	$(BIN)/python semconv/generate.py

constraints: | $(UV)
	echo uv | $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml - --all-extras --group test --group lint --output-file constraints.txt
