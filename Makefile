PYTHON ?= python3
TORCH_PYTHON ?= .venv-torch/bin/python
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow lint benchmark requirements

demo: $(INSTALLED)  ## 48 small models on the synthetic cohort
	$(BIN)/python -m fundus_jax.main --config=configs/roar.py:glaucoma --workdir=runs/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

test-slow: $(INSTALLED)  ## whole studies on the photographs in FUNDUS_DATA
	$(BIN)/python -m pytest -m slow -s

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED) $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.step --torch_python=$(TORCH_PYTHON)

.venv-torch/bin/python:
	$(PYTHON) -m venv .venv-torch
	$@ -m pip install --quiet torch==2.14.1 torchvision==0.29.1 || (rm -r .venv-torch; false)

requirements: $(INSTALLED)  ## pins pyproject.toml's dependencies again
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.txt

$(INSTALLED): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@
