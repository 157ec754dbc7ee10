PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check soak mutate bench screenshots

run: .venv/installed
	@$(BIN)/hermes-tui $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n auto $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ROUNDS ?= 300
soak: .venv/installed-dev
	SOAK_ROUNDS=$(ROUNDS) $(BIN)/pytest -n auto -k soak $(ARGS)

mutate: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[mutate]'
	$(BIN)/python -m tests.mutate $(SAMPLE)

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: .venv/installed-dev
	$(BIN)/python -m screenshots.make

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
