PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := $(basename $(notdir $(wildcard tests/benchmarks/bench_*.py)))
SPEED := bench_small_files bench_allow_list bench_names bench_embedded bench_hunt bench_kafka
LONGEST := tests/test_manual.py tests/cli tests/detector
SUITES := $(LONGEST) $(filter-out tests/bus $(LONGEST),$(sort \
	$(wildcard tests/test_*.py) $(patsubst %/,%,$(dir $(wildcard tests/*/test_*.py)))))
FAULTS := tests/bus/test_faults.py tests/bus/test_runner.py
TOGETHER := --keep-going --output-sync --no-print-directory

.PHONY: install demo lint kernels test test-faults test-bus bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/rarepath demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Or each process that the first tests start would compile them.
kernels: .venv/installed-dev
	$(BIN)/rarepath demo >/dev/null

# The tests start and stop Kafka and Redis themselves. Those of the bus spend much of their time
# waiting, so they run in two halves. The others run beside them, a package at a time, and give way.
test: .venv/installed-dev
	$(MAKE) --jobs=2 $(TOGETHER) lint kernels
	$(MAKE) --jobs=3 $(TOGETHER) test-faults test-bus $(SUITES:%=pytest/%)

test-faults: .venv/installed-dev
	$(BIN)/pytest --quiet $(FAULTS)

test-bus: .venv/installed-dev
	$(BIN)/pytest --quiet tests/bus $(FAULTS:%=--ignore=%)

pytest/%: .venv/installed-dev
	nice $(BIN)/pytest --quiet $*

# A baseline of bench_kafka. It needs older versions of our libraries, so it is kept apart.
.venv/quix/installed:
	$(PYTHON) -m venv .venv/quix
	.venv/quix/bin/pip install --quiet quixstreams==3.28.1
	touch $@

# All of them take about an hour. For one: make bench BENCHMARKS=bench_embedded
# For the targets of speed, each measured once: make bench BENCHMARKS='$(SPEED)' TURNS=1
bench: .venv/installed-dev .venv/quix/installed
	rm -f .benchmarks.jsonl
	set -e; for name in $(BENCHMARKS) targets; do $(BIN)/python -m tests.benchmarks.$$name; done
