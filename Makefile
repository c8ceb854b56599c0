PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Creates a conda-forge environment: micromamba, mamba or conda.
CONDA ?= micromamba
DETECTRON2 := .venv-detectron2

.PHONY: install demo test lint gpu test-gpu bench detectron2 test-detectron2

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/vqar demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# faiss-cpu and faiss-gpu both provide `faiss`, so one replaces the other. faiss-gpu also brings
# the cuBLAS 12 that CTranslate2 needs.
gpu: $(VENV)/gpu

$(VENV)/gpu: $(VENV)/installed
	$(BIN)/python -m pip uninstall --quiet --yes faiss-cpu faiss-gpu
	$(BIN)/python -m pip install --quiet faiss-gpu
	touch $@

test-gpu: install
	$(BIN)/pytest -m gpu

# detectron2 is not on PyPI, and conda-forge's build needs conda-forge's torch.
detectron2: $(DETECTRON2)/installed

$(DETECTRON2)/conda-meta:
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(DETECTRON2) --override-channels \
		--channel conda-forge python=3.12 pip 'detectron2=*=$(or $(BUILD),cpu)*'

$(DETECTRON2)/installed: pyproject.toml | $(DETECTRON2)/conda-meta
	$(DETECTRON2)/bin/python -m pip install --quiet --editable . pytest
	touch $@

test-detectron2: detectron2
	$(DETECTRON2)/bin/python -c 'import detectron2'
	$(DETECTRON2)/bin/python -m pytest tests/pipeline/test_detectron2.py
