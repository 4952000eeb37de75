PYTHON ?= python3
BIN := .venv/bin
FUSIONTOOL := $(BIN)/fusiontool

.PHONY: install demo test lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.installed-bench: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@

demo: install
	$(FUSIONTOOL) augment simulate configs/demo-augment.yaml
	$(FUSIONTOOL) augment fit configs/demo-augment.yaml
	$(FUSIONTOOL) augment sample configs/demo-augment.yaml
	$(FUSIONTOOL) augment evaluate configs/demo-augment.yaml

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks
