# Each target creates the virtual environment that it needs.
# The tests start hundreds of processes, which would each compile what they import.
unexport PYTHONDONTWRITEBYTECODE
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600
NEWER_PYTHON ?= python3.15
PYTEST_OPTIONS := -q -n auto --maxprocesses 4 --dist loadfile
QUICK := 'not slow and not large and not javascript'
WINDOWS := tests/windows/wine.sh
PURE := PYTREE_PLUGINS_PURE=1
IS_COMPILED := from pytree_plugins._binaries import FORM; exit(FORM != "compiled")

.PHONY: compile demo dist test-dist test test-core test-large test-gpu test-runs test-javascript test-fallback test-lowest test-lowest-jax \
	test-newer test-windows lint docs review format bench fuzz

demo: .venv-demo/ready
	.venv-demo/bin/python docs/examples/demo.py

# The wheel is built from the sdist, which shows that the sdist is whole. auditwheel then gives it
# the oldest manylinux tag that this machine's C library allows.
dist: .venv-dist/ready
	rm -rf dist build/dist
	.venv-dist/bin/python -m build --outdir build/dist
	PATH="$(CURDIR)/.venv-dist/bin:$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist/

# Installs the wheel where no compiler can be found, and runs the demo on it.
test-dist: dist
	rm -rf build/dist-check && $(PYTHON) -m venv build/dist-check
	PATH= CC=false build/dist-check/bin/pip install -q --only-binary :all: "$$(echo dist/*.whl)[numpy]"
	PATH= build/dist-check/bin/python -I tools/check_wheel.py

# After an edit to a compiled module, or to one that it imports, the package runs from its source
# until this has run.
compile: .venv/ready
	$(BIN)/python -c '$(IS_COMPILED)' || $(BIN)/pip install -q --no-deps --no-build-isolation -e .
	$(BIN)/python -c '$(IS_COMPILED)'

test: compile
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-core: .venv/ready
	$(BIN)/pytest $(PYTEST_OPTIONS) tests/core -m $(QUICK)

test-large: .venv/ready
	$(BIN)/pytest -q -m large

# JAX would otherwise take most of the GPU's memory at its start, and leave torch none.
test-gpu: .venv-gpu/ready
	PYTREE_TEST_DEVICE=cuda XLA_PYTHON_CLIENT_PREALLOCATE=false .venv-gpu/bin/pytest -q tests/devices

test-runs: .venv/ready
	PYTHONPATH=tests $(BIN)/python tests/run_model.py 0 17

test-javascript: .venv/ready
	$(BIN)/pytest -q -m javascript

test-fallback: .venv/ready
	$(PURE) MSGPACK_PUREPYTHON=1 $(BIN)/pytest $(PYTEST_OPTIONS) tests/core -m $(QUICK)

test-lowest: .venv-lowest/ready
	$(PURE) .venv-lowest/bin/pytest $(PYTEST_OPTIONS) tests/core

test-lowest-jax: .venv-lowest-jax/ready
	.venv-lowest-jax/bin/pytest $(PYTEST_OPTIONS) tests/jax_plugin

test-newer: .venv-newer/ready
	.venv-newer/bin/pytest $(PYTEST_OPTIONS) tests/core tests/jax_plugin

test-windows: .venv/ready
	$(WINDOWS) -m pytest $(PYTEST_OPTIONS) -p no:cacheprovider tests/core tests/numpy_plugin tests/windows -m $(QUICK)
	rm -rf build/exchange
	PYTHONPATH=tests $(BIN)/python tests/windows/exchange.py write build/exchange/linux
	PYTHONPATH=tests $(WINDOWS) tests/windows/exchange.py check build/exchange/linux
	PYTHONPATH=tests $(WINDOWS) tests/windows/exchange.py write build/exchange/windows
	PYTHONPATH=tests $(BIN)/python tests/windows/exchange.py check build/exchange/windows

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy hatch_build.py
	$(BIN)/lint-imports

docs: .venv-docs/ready
	rm -rf build/manual && mkdir -p build && cp -r docs build/manual
	sed 's|](docs/|](|g' README.md >build/manual/index.md
	for page in CHANGELOG.md CONTRIBUTING.md; do sed 's|](docs/|](|g' $$page >build/manual/$$page; done
	PATH="$(CURDIR)/.venv-docs/bin:$$PATH" zensical build --clean --strict

review: .venv/ready
	$(BIN)/python tools/review/propose.py $(REVIEW_OPTIONS)

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: compile
	$(BIN)/pip install -q -r requirements/bench.txt
	$(BIN)/python benchmarks/run.py $(BENCH_OPTIONS)

fuzz: .venv/ready
	$(BIN)/pip install -q atheris
	$(PURE) $(BIN)/python tests/fuzzing.py build/fuzz/corpus -artifact_prefix=build/fuzz/ \
		-max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 -rss_limit_mb=2048

.venv/ready: pyproject.toml requirements/test.txt
	$(PYTHON) -m venv .venv
	$(PURE) $(BIN)/pip install -q -r requirements/test.txt -e .
	touch $@

.venv-lowest/ready: pyproject.toml requirements/core.txt requirements/lowest.txt
	$(PYTHON) -m venv .venv-lowest
	$(PURE) .venv-lowest/bin/pip install -q -r requirements/core.txt -r requirements/lowest.txt -e .
	touch $@

.venv-lowest-jax/ready: pyproject.toml requirements/core.txt requirements/lowest-jax.txt
	$(PYTHON) -m venv .venv-lowest-jax
	$(PURE) .venv-lowest-jax/bin/pip install -q -r requirements/core.txt -r requirements/lowest-jax.txt -e .
	touch $@

.venv-newer/ready: pyproject.toml requirements/core.txt requirements/newer.txt
	$(NEWER_PYTHON) -m venv .venv-newer
	.venv-newer/bin/pip install -q -r requirements/core.txt -r requirements/newer.txt -e .
	touch $@

.venv-gpu/ready: pyproject.toml requirements/gpu.txt
	@nvidia-smi -L || { echo "make test-gpu needs an NVIDIA GPU, and found none"; exit 1; }
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install -q -r requirements/gpu.txt -e .
	touch $@

.venv-dist/ready: requirements/dist.txt
	$(PYTHON) -m venv .venv-dist
	.venv-dist/bin/pip install -q -r requirements/dist.txt
	touch $@

.venv-docs/ready: requirements/docs.txt
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/pip install -q -r requirements/docs.txt
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(PURE) .venv-demo/bin/pip install -q -e '.[numpy]'
	touch $@
