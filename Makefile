# Each target creates the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600
NEWER_PYTHON ?= python3.14
PYTEST_OPTIONS := -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-core test-large test-javascript test-fallback test-lowest test-lowest-jax \
	test-newer lint docs format bench fuzz

demo: .venv-demo/ready
	.venv-demo/bin/python docs/examples/demo.py

test: .venv/ready
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-core: .venv/ready
	$(BIN)/pytest $(PYTEST_OPTIONS) tests/core -m 'not slow and not large and not javascript'

test-large: .venv/ready
	$(BIN)/pytest -q -m large

test-javascript: .venv/ready
	$(BIN)/pytest -q -m javascript

test-fallback: .venv/ready
	MSGPACK_PUREPYTHON=1 $(BIN)/pytest $(PYTEST_OPTIONS) tests/core

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest $(PYTEST_OPTIONS) tests/core

test-lowest-jax: .venv-lowest-jax/ready
	.venv-lowest-jax/bin/pytest $(PYTEST_OPTIONS) tests/jax_plugin

test-newer: .venv-newer/ready
	.venv-newer/bin/pytest $(PYTEST_OPTIONS) tests/core tests/jax_plugin

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv-docs/ready
	PATH="$(CURDIR)/.venv-docs/bin:$$PATH" mkdocs build --strict

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/ready
	$(BIN)/pip install -q -r requirements/bench.txt
	$(BIN)/python benchmarks/run.py $(BENCH_OPTIONS)

fuzz: .venv/ready
	$(BIN)/pip install -q atheris
	$(BIN)/python tests/fuzzing.py build/fuzz/corpus -artifact_prefix=build/fuzz/ \
		-max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 -rss_limit_mb=2048

.venv/ready: pyproject.toml requirements/test.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/test.txt -e .
	touch $@

.venv-lowest/ready: pyproject.toml requirements/core.txt requirements/lowest.txt
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install -q -r requirements/core.txt -r requirements/lowest.txt -e .
	touch $@

.venv-lowest-jax/ready: pyproject.toml requirements/core.txt requirements/lowest-jax.txt
	$(PYTHON) -m venv .venv-lowest-jax
	.venv-lowest-jax/bin/pip install -q -r requirements/core.txt -r requirements/lowest-jax.txt -e .
	touch $@

.venv-newer/ready: pyproject.toml requirements/core.txt requirements/newer.txt
	$(NEWER_PYTHON) -m venv .venv-newer
	.venv-newer/bin/pip install -q -r requirements/core.txt -r requirements/newer.txt -e .
	touch $@

.venv-docs/ready: requirements/docs.txt
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/pip install -q -r requirements/docs.txt
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e '.[numpy]'
	touch $@
