PYTHON ?= python3
BIN := .venv/bin
FUSIONTOOL := $(BIN)/fusiontool

.PHONY: install demo test cluster manual oldest newest lint bench tables unseen scores walls docs

install: .venv/.installed

.venv/.installed: pyproject.toml $(wildcard configs/* examples/*)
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
	$(FUSIONTOOL) hotspot simulate configs/demo-hotspot.yaml
	$(FUSIONTOOL) hotspot extract configs/demo-hotspot.yaml
	$(FUSIONTOOL) hotspot train configs/demo-hotspot.yaml
	$(FUSIONTOOL) hotspot classify --online configs/demo-hotspot.yaml
	@printf '\nReports, on simulated data:\n'
	@printf '  $(CURDIR)/runs/demo/%s\n' augment/report.html hotspot/report.html hotspot/events.html

# Threads that spin while they wait would take the other worker's core.
PYTEST = OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

test: install
	$(PYTEST) --ignore tests/cluster

# Kills, shards and SLURM.
cluster: install
	$(PYTEST) tests/cluster

# Runs the commands in the docs, from a wheel in a clean environment.
manual: install
	$(BIN)/pytest -m manual

UV := .venv/bin/uv
# MiniSom is pure Python, and has no wheel.
WHEELS := --quiet --only-binary :all: --no-binary minisom

# The tests with every library at its lower bound. The test tools may be of any version.
oldest: private BIN := .venvs/oldest/bin
oldest: | install
	$(UV) venv --clear --python .venv/bin/python $(dir $(BIN))
	$(UV) pip install $(WHEELS) --python $(BIN)/python --resolution lowest-direct -r pyproject.toml
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[dev]"
	$(PYTEST) --ignore tests/cluster

# The tests with the latest libraries, on the newest Python here for which all have wheels.
newest: private BIN := .venvs/newest/bin
newest: | install
	for python in $$($(UV) python list --only-installed 2> /dev/null | cut -d- -f2 | sort -urV); do \
	    $(UV) venv --clear --python $$python $(dir $(BIN)) && \
	    $(UV) pip install $(WHEELS) --python $(BIN)/python --upgrade -r pyproject.toml && break; \
	done
	$(UV) pip install --quiet --python $(BIN)/python --editable ".[dev]"
	$(PYTEST) --ignore tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks

tables: install
	$(BIN)/python -m studies.augment_tables runs/tables
	$(BIN)/python -m studies.hotspot_tables runs/tables/hotspot

# The scores of docs/hierarchical.md. Takes about ten minutes.
unseen: install
	$(BIN)/python -m studies.unseen_shots runs/unseen
	$(BIN)/python -m studies.steering runs/unseen
	$(BIN)/python -m studies.borrowing runs/unseen

# The scores of docs/classifiers.md and docs/live.md. Takes minutes on a GPU, and up to two hours without.
scores: install
	$(BIN)/python -m studies.hotspot_scores runs/scores

# The scores of docs/walls.md. Needs FUSIONTOOL_DATA and `make demo`, and takes about an hour.
walls: install
	$(BIN)/python -m studies.wall_scores runs/walls

docs: install
	$(BIN)/python docs/config_reference.py > docs/config.md
