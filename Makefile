# Each target does its own set-up, in a private virtual environment. It needs Python 3.11+ and a C compiler.
PYTHON ?= python3
VENV ?= .venv-make
BASELINE ?= .benchmarks/baseline.json
ARGS ?=
# The release of PyTorch that the embedding models run on, such as a build without CUDA.
TORCH ?= torch

BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip --quiet --disable-pip-version-check
PYTEST := "$(BIN)/python" -m pytest
TEST := OPENBLAS_NUM_THREADS=1 $(PYTEST) -n auto --maxprocesses 4 --dist worksteal
export PATH := $(BIN):$(PATH)
# Modules are compiled at their first import, which spares compiling the many that are never imported.
unexport PYTHONPATH PYTHONDONTWRITEBYTECODE

# Builds into the folder $(1), which keeps its objects between runs, and installs in the environment.
build = $(PIP) install --no-build-isolation -Cbuild-dir=$(VENV)/$(1)

.PHONY: demo test test-slow lint docs test-checked test-plain test-asan bench accuracy bench-save bench-compare bench-check install clean
.NOTPARALLEL:

demo: install
	"$(BIN)/python" -m tml

test: $(VENV)/has-test install
	$(TEST) $(ARGS)

# The tests that `make test` leaves out. They download two embedding models.
test-slow: $(VENV)/has-test $(VENV)/has-models install
	$(TEST) -m slow $(ARGS)

lint: $(VENV)/has-lint install
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/cython-lint" src/tml/_kernels/*.pyx
	"$(BIN)/mypy"
	"$(BIN)/stubtest" --mypy-config-file pyproject.toml tml._kernels
	"$(BIN)/lint-imports" --no-cache

# The site, in build/html. It runs the examples that plot.
docs: $(VENV)/has-docs install
	rm -rf build/html docs/generated
	"$(BIN)/sphinx-build" --fail-on-warning --fresh-env --quiet --doctree-dir build/doctrees docs build/html

# The kernel tests again, with every memoryview index checked.
test-checked: $(VENV)/has-build $(VENV)/has-test
	$(call build,checked) -Csetup-args=-Dchecked=true -Csetup-args=-Doptimization=1 .
	$(PYTEST) -n auto --maxprocesses 4 tests/kernels $(ARGS)

# The same on the plain loops, which other processors and compilers get.
test-plain: $(VENV)/has-build $(VENV)/has-test
	$(call build,plain) -Csetup-args=-Dplain_loops=true .
	"$(BIN)/python" -c 'from tml._kernels.tile_product import has_own_gemm; assert not has_own_gemm()'
	$(TEST) tests/kernels $(ARGS)

# The same under AddressSanitizer, which also sees raw pointers. For Linux with GCC.
test-asan: $(VENV)/has-build $(VENV)/has-test
	$(call build,asan) -Csetup-args=-Db_sanitize=address -Csetup-args=-Db_lundef=false -Csetup-args=-Ddebug=true .
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc $(PYTEST) --capture=sys tests/kernels tests/numerics $(ARGS)

bench: $(VENV)/has-test $(VENV)/has-models install
	$(PYTEST) bench/speed --benchmark-quiet $(ARGS)

accuracy: $(VENV)/has-test $(VENV)/has-models install
	"$(BIN)/python" -m bench.accuracy $(ARGS)

bench-save: $(VENV)/has-test $(VENV)/has-models install
	$(PYTEST) bench/speed --benchmark-quiet --save-ratios=$(BASELINE) $(ARGS)

bench-compare: $(VENV)/has-test $(VENV)/has-models install
	$(PYTEST) bench/speed --benchmark-quiet --compare-ratios=$(BASELINE) $(ARGS)

# Every benchmark once, small and untimed.
bench-check: $(VENV)/has-test $(VENV)/has-models install
	$(PYTEST) bench/speed --benchmark-disable $(ARGS)

install: $(VENV)/has-build
	$(call build,release) .

clean:
	rm -rf .venv-make build dist docs/generated bench/results

$(VENV)/has-pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	touch $@

$(VENV)/has-models: PINS = "$(TORCH)"
$(addprefix $(VENV)/has-,build test lint docs models): $(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(PIP) install --no-compile --group $* $(PINS)
	touch $@
