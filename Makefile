PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install train test test-slow lint

install: .venv/installed

# Flags go in ARGS: make train ARGS="--preset smoke"
train: .venv/installed
	$(BIN)/accelerate launch recipes/grpo_maze.py $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-slow: .venv/installed-dev .venv-old-jax/installed
	test -n "$$CHROMIUM" || command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

# The oldest JAX that we support. Drawing tasks needs nothing else.
.venv-old-jax/installed:
	$(PYTHON) -m venv .venv-old-jax
	.venv-old-jax/bin/pip install --quiet --disable-pip-version-check jax==0.4.38 jaxlib==0.4.38 pyyaml
	touch $@
