# Each target creates the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600

.PHONY: demo test test-large lint format bench fuzz

demo: .venv-demo/ready
	.venv-demo/bin/python docs/examples/demo.py

test: .venv/ready
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-large: .venv/ready
	$(BIN)/pytest -q -m large

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e '.[numpy]'
	touch $@
