PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := $(basename $(notdir $(wildcard tests/benchmarks/bench_*.py)))
LONGEST := tests/bus tests/test_manual.py tests/cli tests/detector
SUITES := $(LONGEST) $(filter-out $(LONGEST),$(sort \
	$(wildcard tests/test_*.py) $(patsubst %/,%,$(dir $(wildcard tests/*/test_*.py)))))

.PHONY: install demo lint test bench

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

# The tests start and stop Kafka and Redis themselves. Those of the bus spend much of their time
# waiting, so the others run beside them, a package at a time, and give way.
test: lint
	$(MAKE) --jobs=2 --keep-going --output-sync --no-print-directory $(SUITES:%=pytest/%)

pytest/%: .venv/installed-dev
	$(if $(filter tests/bus,$*),,nice) $(BIN)/pytest --quiet $*

# All of them take about an hour. For one: make bench BENCHMARKS=bench_embedded
bench: .venv/installed-dev
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m tests.benchmarks.$$name; done
