PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# TextAttack needs older versions of some packages, so it has an environment of its own.
TEXTATTACK := .venv-textattack
DEVICE ?= cuda

.PHONY: demo test test-slow test-gpu test-textattack benchmark lint install

demo: install
	$(BIN)/bench run --defense dne --attack ga --model lstm

test: install
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: install
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-gpu: install
	$(BIN)/python -m benchmarks.throughput $(DEVICE)
	BENCH_TEST_DEVICE=$(DEVICE) HF_HUB_OFFLINE=1 $(BIN)/pytest -m gpu tests/test_gpu.py

test-textattack: $(TEXTATTACK)/.installed
	$(TEXTATTACK)/bin/python -m pytest tests/textattack

benchmark: $(TEXTATTACK)/.installed
	@$(TEXTATTACK)/bin/python -m benchmarks $(PARTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bench needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@

$(TEXTATTACK)/.installed: pyproject.toml constraints-textattack.txt
	$(PYTHON) -m venv $(TEXTATTACK)
	$(TEXTATTACK)/bin/python -m pip install -c constraints-textattack.txt -e ".[textattack]" pytest hypothesis
	touch $@
