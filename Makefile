PYTHON ?= python3
PEER_PYTHON ?= .venv-peers/bin/python
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-browser test-cluster test-docs test-gpu-compile test-install test-kills test-slurm test-slow test-studies test-jax-0.11 lint benchmark requirements

demo: $(INSTALLED)  ## 48 small models on the synthetic cohort
	$(BIN)/python -m fundus_jax.main --config=configs/roar.py:glaucoma --workdir=runs/demo

test: $(INSTALLED)  ## LLVM's optimiser would double the compiling
	XLA_FLAGS=--xla_backend_optimization_level=0 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

test-studies: $(INSTALLED)  ## whole small studies, and what else takes longest
	$(BIN)/python -m pytest -m studies --numprocesses=2 --dist=loadfile

test-browser: $(INSTALLED)  ## both pages; needs chromium and poppler-utils
	$(BIN)/python -m pytest -m browser

test-cluster: $(INSTALLED)  ## devices, hosts on loopback, jobs and faults
	$(BIN)/python -m pytest -m cluster --numprocesses=2 --dist=loadfile

test-docs: $(INSTALLED)  ## every command of the docs, as written
	$(BIN)/python -m pytest -m docs

test-gpu-compile: $(INSTALLED) .venv/cuda-compiler  ## for H100s and TPUs, without either
	JAX_PLATFORMS=cpu PYTHONPATH=.venv/cuda-compiler $(BIN)/python -m pytest -m gpu_compile -s

.venv/cuda-compiler: $(INSTALLED)
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)'); \
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ jax-cuda13-plugin==$$version \
	  jax-cuda13-pjrt==$$version 'nvidia-cuda-nvcc<13.1' 'nvidia-nvvm<13.1' 'nvidia-cuda-runtime<13.1'

test-install: $(INSTALLED)  ## a wheel and a git URL, each run from an empty folder
	$(BIN)/python -m pytest -m install

test-kills: $(INSTALLED)  ## twenty studies, each killed at random moments
	$(BIN)/python -m pytest -m slow -s tests/test_kills.py

test-slurm: $(INSTALLED)  ## launch/ on a one-node SLURM; needs root, slurmctld and slurmd
	$(BIN)/python -m pytest -m slow -s tests/test_slurm.py

test-jax-0.11: $(INSTALLED)  ## the same tests on Python 3.12
	$(BIN)/uv venv --quiet --allow-existing --python 3.12 .venv-jax-0.11
	$(BIN)/uv pip install --quiet --python .venv-jax-0.11 -r pyproject.toml --extra dev 'jax==0.11.*'
	.venv-jax-0.11/bin/python -m pytest --numprocesses=2 --dist=loadfile -m 'not slow and not browser and not gpu_compile and not docs and not install'

test-slow: $(INSTALLED)  ## whole studies, some on the photographs in FUNDUS_DATA
	$(BIN)/python -m pytest -m slow -s

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tests/lint_tasks.py

benchmark: $(INSTALLED) $(PEER_PYTHON)  ## SECTIONS="step sweep" runs only those
	$(BIN)/python -m benchmarks $(SECTIONS) --peer_python=$(PEER_PYTHON)

.venv-peers/bin/python:
	$(PYTHON) -m venv .venv-peers
	$@ -m pip install --quiet --requirement benchmarks/peers.txt || (rm -r .venv-peers; false)

requirements: $(INSTALLED)  ## pins pyproject.toml's dependencies again
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml -o requirements.txt

$(INSTALLED): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@
