PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check bench

demo: $(VENV)/installed
	$(BIN)/turnscope demo

test: $(VENV)/dev-installed
	$(BIN)/pytest -n auto

check: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	@echo 'Making a virtual environment in $(VENV)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@echo 'Installing turnscope and what it needs into $(VENV). The first time takes a minute or two.'
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/installed
