PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --quiet

.PHONY: demo test test-slow test-all test-gpu check format snapshots docs

demo: .venv/.train
	@$(BIN)/soup-tui demo

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

test-all: test test-slow

# One test at a time, as some take most of the GPU.
test-gpu: .venv/.dev
	@$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'No CUDA GPU was found.')"
	$(BIN)/pytest --quiet -m gpu tests/engine

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

snapshots: .venv/.dev
	$(BIN)/pytest tests/screens --update-snapshots --quiet

docs: .venv/.dev
	$(BIN)/python docs/reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train: EXTRAS := train
.venv/.dev: EXTRAS := train,notebook,ray,dev
.venv/.train .venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a few minutes the first time." >&2
	@$(INSTALL) --editable ".[$(EXTRAS)]" >&2
	@touch .venv/.train $@
