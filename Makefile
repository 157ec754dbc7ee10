SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
UV := $(VENV)/uv/bin/uv
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal

# The last release that the makers of Hermes put on PyPI.
HERMES := $(VENV)/hermes/hermes-agent@0.19.0/bin/python
WITH_HERMES := HERMES_PYTHONS="$(abspath $(HERMES)):$(HERMES_PYTHONS)"

WINDOWS := $(abspath $(VENV)/windows)
WINDOWS_PYTHON := $(WINDOWS)/python/python.exe
WINDOWS_PACKAGES := $(WINDOWS)/python/Lib/site-packages

.PHONY: run check test interop windows soak mutate bench screenshots

run: $(VENV)/installed
	@$(BIN)/hermes-tui $(ARGS)

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(VENV)/installed-dev
	$(PYTEST) --ignore=tests/interop $(ARGS)

interop: $(VENV)/installed-dev $(HERMES)
	$(WITH_HERMES) $(PYTEST) tests/interop $(ARGS)

# Under Wine, Python needs pipes for its input and output.
windows: $(WINDOWS)/installed
	true | WINEPREFIX=$(WINDOWS)/wine WINEDEBUG=-all wine $(WINDOWS_PYTHON) \
		-m pytest -q -n auto --dist worksteal --ignore=tests/interop $(ARGS) 2>&1 | cat

ROUNDS ?= 300
soak: $(VENV)/installed-dev $(HERMES)
	$(WITH_HERMES) SOAK_ROUNDS=$(ROUNDS) FAULT_POINTS=20 $(PYTEST) \
		-k "soak or stopped_anywhere" $(ARGS)

mutate: $(VENV)/installed-dev
	$(PIP) --editable '.[mutate]'
	$(BIN)/python -m tests.mutate $(SAMPLE)

bench: $(VENV)/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: $(VENV)/installed-dev
	$(BIN)/python -m screenshots.make

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(PIP) --editable '.[dev]'
	@touch $@

$(UV):
	$(PYTHON) -m venv $(VENV)/uv
	$(VENV)/uv/bin/pip install --quiet --disable-pip-version-check uv

# A Hermes in a virtual environment of its own. The folder is named PACKAGE@VERSION.
$(VENV)/hermes/%/bin/python: | $(UV)
	$(PYTHON) -m venv --clear --without-pip $(VENV)/hermes/$*
	$(UV) pip install --quiet --compile-bytecode --only-binary :all: --python $@ \
		$(subst @,==,$*) || { rm $@; false; }

$(WINDOWS_PYTHON):
	micromamba create --yes --quiet --prefix $(@D) --platform win-64 --channel conda-forge python=3.11

$(WINDOWS)/installed: pyproject.toml | $(WINDOWS_PYTHON) $(UV)
	$(UV) pip install --quiet --only-binary :all: --python $(VENV)/uv --target $(WINDOWS_PACKAGES) \
		--python-platform windows --python-version 3.11 --requirements pyproject.toml \
		hatchling hypothesis pytest pytest-asyncio pytest-xdist
	echo 'Z:$(CURDIR)' > $(WINDOWS_PACKAGES)/hermes_tui.pth
	@touch $@
