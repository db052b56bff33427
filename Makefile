PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# TextAttack needs older versions of some packages, so it has an environment of its own.
TEXTATTACK := .venv-textattack
DEVICE ?= cuda

# On Linux, PyPI's torch brings gigabytes of CUDA. Without an NVIDIA GPU, take PyTorch's CPU build.
SYSTEM := $(shell uname -s)
GPUS ?= $(shell nvidia-smi --list-gpus 2> /dev/null | grep '^GPU')
TORCH_INDEX ?= $(if $(filter Linux,$(SYSTEM)),$(if $(GPUS),,https://download.pytorch.org/whl/cpu))
NO_TORCH = { echo "Could not get torch from $(TORCH_INDEX). For PyPI's large build: make TORCH_INDEX="; exit 1; }
cpu_torch = $(if $(TORCH_INDEX),$(1)/bin/python -m pip install --no-deps --retries 1 -c $(2) --index-url $(TORCH_INDEX) torch || $(NO_TORCH))

.PHONY: demo test test-slow test-cross test-gpu test-textattack benchmark lint install textattack-packages

demo: install
	$(BIN)/bench run --defense dne --attack ga --model lstm

test: install
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: install
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-cross: install
	BENCH_WHOLE_CROSS=1 $(BIN)/pytest -n 2 --dist worksteal -m slow bench/contracts/test_cells.py tests/training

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
	$(call cpu_torch,.venv,constraints.txt)
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@

textattack-packages: $(TEXTATTACK)/.packages

# Apart from the next step, which builds the checkout and so cannot run beside `make install`.
$(TEXTATTACK)/.packages: constraints-textattack.txt
	$(PYTHON) -m venv $(TEXTATTACK)
	$(call cpu_torch,$(TEXTATTACK),constraints-textattack.txt)
	$(TEXTATTACK)/bin/python -m pip install -r constraints-textattack.txt
	touch $@

$(TEXTATTACK)/.installed: pyproject.toml $(TEXTATTACK)/.packages
	$(TEXTATTACK)/bin/python -m pip install -c constraints-textattack.txt -e ".[textattack]" pytest hypothesis
	touch $@
