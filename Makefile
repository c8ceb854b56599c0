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

# A process to a core is faster than one on all of them, and the same on every machine.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		--no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# faiss-cpu and faiss-gpu both provide `faiss`, so one replaces the other. faiss-gpu also brings
# the cuBLAS 12 that CTranslate2 needs. Both are fetched first, and faiss-cpu comes back if the
# swap fails or is interrupted.
PIP = $(BIN)/python -m pip --quiet
WHEELS = $(VENV)/faiss-wheels
SWAP_FAISS = $(PIP) uninstall --yes faiss-cpu faiss-gpu && \
	$(PIP) install --no-index --find-links $(WHEELS)

gpu: $(VENV)/gpu

$(VENV)/gpu: $(VENV)/installed
	@$(PIP) download --only-binary :all: --dest $(WHEELS) 'faiss-gpu>=1.15' faiss-cpu || \
		{ echo 'Could not get faiss-gpu for this machine. Nothing was changed.' >&2; exit 1; }
	@trap 'echo "faiss-gpu failed. Putting faiss-cpu back." >&2; $(SWAP_FAISS) faiss-cpu' EXIT; \
		trap 'exit 1' HUP INT TERM; \
		$(SWAP_FAISS) faiss-gpu && $(BIN)/python -c 'import faiss' && trap - EXIT
	rm -rf $(WHEELS)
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
