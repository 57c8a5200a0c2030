PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: sweep results test quick soak .venv

sweep: .venv
	$(BIN)/python -m src.sweep +grid=alpha

results: .venv
	$(BIN)/python -m analysis.reproduce

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

quick: .venv/.dev
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile -m "not slow and not soak"

soak: .venv/.dev
	$(BIN)/pytest -m soak --capture=no

.venv: .venv/.installed

# The stamps are written last, so an interrupted install is taken up again.
.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("tunnelmap needs Python 3.11 to 3.13; name one, as in make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@
