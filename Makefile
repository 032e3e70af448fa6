PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
BIN = $(VENV)/bin
# The CPU build is a third of the size, but exists only for x86 Linux and Windows.
TENSORFLOW = $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),tensorflow-cpu,tensorflow)
TORCH ?= torch==2.13.0
# No release of KerasHub imports on the newest Keras yet. Its own requirements would bring a second
# TensorFlow, so the `dev` extra lists the rest of them.
KERAS_HUB ?= keras-hub-nightly tensorflow-text
export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: demo docs notebook test lint test-backends test-cuda test-oldest test-programs

demo: $(VENV)/.demo
	$(BIN)/python examples/quickstart.py

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not program and not cuda"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build

notebook: $(VENV)/.dev
	$(BIN)/python .ci/make_notebook.py

test-programs: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 -m program

test-backends: $(VENV)/.backends
	KERAS_BACKEND=jax $(BIN)/pytest -q -n 2 -m core tests
	KERAS_BACKEND=torch $(BIN)/pytest -q -n 2 -m core tests

test-cuda: $(VENV)/.cuda
	PYTHONPATH=$(VENV)/cuda $(BIN)/pytest -q -n 2 -m cuda tests

test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -q -n 2 -m core tests

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q $(TENSORFLOW) -e ".[demo]"
	touch $@

$(VENV)/.dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q $(TENSORFLOW) jax -e ".[dev]"
	$(BIN)/pip install -q --no-deps $(KERAS_HUB)
	touch $@

$(VENV)/.backends: $(VENV)/.dev
	$(BIN)/pip install -q "$(TORCH)"
	touch $@

# The CUDA build lists its GPU kernels on any machine.
$(VENV)/.cuda: $(VENV)/.dev
	$(BIN)/pip install -q --no-deps --upgrade --target $(VENV)/cuda \
		"tensorflow==$$($(BIN)/pip show $(TENSORFLOW) | sed -n 's/^Version: //p')"
	touch $@

# Installing into a working project must upgrade nothing in it.
$(OLDEST)/.installed: setup.cfg
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install -q keras==3.8.0 $(TENSORFLOW)==2.18.0
	$(OLDEST)/bin/pip freeze > $(OLDEST)/before.txt
	$(OLDEST)/bin/pip install -q -e ".[test]"
	$(OLDEST)/bin/pip freeze > $(OLDEST)/after.txt
	! grep -vxFf $(OLDEST)/after.txt $(OLDEST)/before.txt
	touch $@
