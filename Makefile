PYTHON ?= python3
PEER_PYTHON ?= .venv-peers/bin/python
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow lint benchmark requirements

demo: $(INSTALLED)  ## 48 small models on the synthetic cohort
	$(BIN)/python -m fundus_jax.main --config=configs/roar.py:glaucoma --workdir=runs/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

test-slow: $(INSTALLED)  ## whole studies, some on the photographs in FUNDUS_DATA
	$(BIN)/python -m pytest -m slow -s

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED) $(PEER_PYTHON)  ## SECTIONS="step sweep" runs only those
	$(BIN)/python -m benchmarks $(SECTIONS) --peer_python=$(PEER_PYTHON)

.venv-peers/bin/python:
	$(PYTHON) -m venv .venv-peers
	$@ -m pip install --quiet --requirement benchmarks/peers.txt || (rm -r .venv-peers; false)

requirements: $(INSTALLED)  ## pins pyproject.toml's dependencies again
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.txt

$(INSTALLED): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@
