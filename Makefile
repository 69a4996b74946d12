# Each target sets up what it needs, in .venv. ttnn needs Python 3.12; without one, ttc uses its reference device.
PYTHON ?= python3
UV := .venv-uv/bin/uv
BIN := .venv/bin
OLDEST := .venv-oldest/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

# Without cached bytecode, each process would take ten seconds to import torch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lit test-slow test-oldest confirm bench bench-compile zoo opinfo ops schemas

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(MAKE) --no-print-directory -j2 lint lit
	$(PYTEST)

lit: .venv/installed
	$(BIN)/lit -sv --no-progress-bar lit_tests

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy -p ttc
	$(BIN)/mypy benchmarks examples tools

# Full-size and pretrained models, sweeps, and some tests again on other devices. A part takes at most fifteen minutes.
SLOW_PARTS := ops random zoo zoo-fast-math opinfo-even opinfo-odd result-types language-models training rest blackhole meshes oldest
RANDOM := tests/test_random_graphs.py tests/test_random_loops.py tests/test_random_programs.py tests/test_ir_files.py
TRAINING := $(patsubst %,tests/test_%.py,training fine_tuning image_training transformer_training)

test-slow: $(SLOW_PARTS:%=slow-%)

slow-ops: .venv/installed
	$(PYTEST) -m slow tests/ops

slow-random: .venv/installed
	$(PYTEST) -m slow $(RANDOM)

slow-zoo: .venv/installed
	$(PYTEST) -m slow tests/test_zoo.py -k "not fast_math"

slow-zoo-fast-math: .venv/installed
	$(PYTEST) -m slow tests/test_zoo.py -k fast_math

slow-opinfo-even: .venv/installed
	$(PYTEST) -m slow tests/test_opinfo.py -k "not odd"

slow-opinfo-odd: .venv/installed
	$(PYTEST) -m slow tests/test_opinfo.py -k odd

slow-result-types: .venv/installed
	$(PYTEST) -m slow tests/test_result_types.py

slow-language-models: .venv/installed
	$(PYTEST) -m slow tests/test_language_models.py

slow-training: .venv/installed
	$(PYTEST) -m slow $(TRAINING)

slow-rest: .venv/installed
	$(PYTEST) -m slow $(addprefix --ignore=,tests/ops $(RANDOM) $(TRAINING) $(patsubst %,tests/test_%.py,zoo opinfo result_types language_models))

slow-blackhole: .venv/installed
	$(PYTEST) tests/ops --target blackhole
	$(PYTEST) -m slow -k large_inputs --target blackhole

slow-meshes: .venv/installed
	$(PYTEST) -m "" tests/test_mesh.py --chips 2
	$(PYTEST) -m "" tests/test_mesh.py --chips 8 -k "not random and not two_processes"

slow-oldest: test-oldest

# Python 3.11 and torch 2.13, without ttnn. TESTS can name some.
test-oldest: .venv-oldest/installed
	OMP_NUM_THREADS=1 $(OLDEST)/pytest -q -n 2 $(TESTS)

# On a card or the simulator, which can hang or abort: the test then fails, and a new worker goes on with the next.
WORKERS ?= 1
TIME_LIMIT ?= 600
confirm: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --hardware -n $(WORKERS) --max-worker-restart=1000 \
	  -o faulthandler_timeout=$(TIME_LIMIT) -o faulthandler_exit_on_timeout=true $(or $(TESTS),tests/ops)

bench: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.decode
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.bench
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.training
	for chips in 1 2 8; do OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.meshes $$chips || break; done

bench-compile: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.compile_time

zoo: .venv/installed
	$(BIN)/pytest -q -s -m slow tests/test_zoo.py

opinfo: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m tests.opinfo

ops: .venv/installed
	$(BIN)/python tools/list_ops.py

schemas: .venv/installed
	$(BIN)/python tools/generate_aten_schemas.py

# pyenv reads .python-version, which fails if it has no 3.12; so this runs from outside the checkout.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python 3.12 .venv || $(UV) venv --python .venv-uv/bin/python .venv
	$(UV) pip install --quiet --python .venv --constraints constraints.txt --editable ".[dev]"
	touch $@

.venv-oldest/installed: pyproject.toml constraints.txt | $(UV)
	test -x $(OLDEST)/python || PYENV_VERSION=3.11 $(UV) venv --quiet --seed --python 3.11 .venv-oldest
	$(OLDEST)/python -m pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@
