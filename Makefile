PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow lint requirements

demo: $(INSTALLED)  ## all 64 models on the synthetic cohort
	$(BIN)/python -m fundus_jax.main --config=configs/roar.py:all --workdir=runs/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest

test-slow: $(INSTALLED)  ## whole studies on the photographs in FUNDUS_DATA
	$(BIN)/python -m pytest -m slow -s

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

requirements: $(INSTALLED)  ## pins pyproject.toml's dependencies again
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.txt

$(INSTALLED): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@
