PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: sweep results notebooks test test-slow quick soak browser .venv

sweep: .venv
	$(BIN)/python -m src.sweep +grid=alpha

results: .venv
	$(BIN)/python -m analysis.reproduce

notebooks: .venv/.dev
	PATH=$(CURDIR)/$(BIN):$$PATH jupyter-execute --inplace analysis/*.ipynb

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -m "not slow and not soak"

test-slow: .venv/.dev browser
	$(PYTEST) -m "slow and not soak"

quick: .venv/.dev
	$(PYTEST) --quiet -m "not slow and not soak"

soak: .venv/.dev
	$(BIN)/pytest -m soak --capture=no

# The explorer's tests drive a Chromium on the PATH. Where there is none, root gets Debian's.
browser:
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| (apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium) >/dev/null \
		|| (echo "the tests need Chromium or Chrome on the PATH" >&2; false)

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
