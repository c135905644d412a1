PYTHON ?= python3
BIN := .venv/bin
# Compiling every module of torch and Transformers takes a minute, and few are ever imported.
# Those that are must be cached, or every process compiles them anew.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
DOCUMENTED := collabtrain collabtrain.abilities collabtrain.records collabtrain.testing
ON_OLD_JAX := tests/alem tests/ask tests/craft tests/drills tests/maze tests/test_rollout.py tests/test_tasks.py tests/evaluation

.PHONY: install train test test-slow lint docs

install: .venv/installed

# Flags go in ARGS: make train ARGS="--preset smoke"
train: .venv/installed
	$(BIN)/accelerate launch recipes/grpo_maze.py $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# These compile as a user's run does.
test-slow: .venv/installed-extras .venv-alem/installed
	test -n "$$CHROMIUM" || command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium
	JAX_DISABLE_MOST_OPTIMIZATIONS=0 $(BIN)/pytest -m slow $(ARGS)
	JAX_DISABLE_MOST_OPTIMIZATIONS=0 .venv-alem/bin/pytest -m 'not slow' $(ON_OLD_JAX) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/pdoc --docformat google --no-show-source --output-directory build/api $(DOCUMENTED)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/installed-extras: .venv/installed-dev
	$(INSTALL) --editable '.[frameworks,textarena]'
	touch $@

# ALEM pins JAX 0.4.38, the oldest that we support.
.venv-alem/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-alem
	grep -vE '^(chex|jax|jaxlib)==' constraints.txt > .venv-alem/constraints.txt
	.venv-alem/bin/pip install --quiet --disable-pip-version-check -c .venv-alem/constraints.txt --editable '.[alem,dev]'
	touch $@
