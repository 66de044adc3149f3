PYTHON ?= python3
# PyTorch's build: `auto` takes the CPU build where there is no GPU. Empty takes the default one.
TORCH_BACKEND ?= auto
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
READY := .venv/installed
TOOLS_READY := .venv-tools/installed
INSTALL := "$(UV)" pip install --python .venv --compile-bytecode --constraint constraints.txt \
  --editable ".[dev]"

.PHONY: install install-tools demo test test-exhaustive headers firmware

install: $(READY)

install-tools: $(TOOLS_READY)

.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$$OLDPWD/.uv"
	.uv/bin/python -m pip install --quiet uv

# uv finds or downloads the Python that .python-version names.
.venv/pyvenv.cfg: .python-version | $(filter .uv/bin/uv,$(UV))
	"$(UV)" venv --clear --seed .venv

$(READY): .venv/pyvenv.cfg pyproject.toml constraints.txt
	@test -e .git || git init --quiet # DVC needs a repository, which a downloaded zip lacks
	$(if $(TORCH_BACKEND),$(INSTALL) --torch-backend $(TORCH_BACKEND) || \
	  { echo "Installing PyTorch's default build instead."; $(INSTALL); },$(INSTALL))
	$(BIN)/python -m compileall -q pipeline
	touch $@

# The tools that tests run on the exported packages.
$(TOOLS_READY): .python-version tests/tools-requirements.txt | $(filter .uv/bin/uv,$(UV))
	"$(UV)" venv --clear .venv-tools
	"$(UV)" pip install --python .venv-tools --compile-bytecode -r tests/tools-requirements.txt
	touch $@

demo: $(READY)
	$(BIN)/tinyml demo

test: $(READY) $(TOOLS_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest --numprocesses auto -m "not exhaustive"

test-exhaustive: $(READY) $(TOOLS_READY)
	$(BIN)/pytest --numprocesses auto -m exhaustive

headers: $(READY)
	$(BIN)/tinyml headers

firmware:
	@sh firmware/build_all.sh $(IDF_ARGS)
