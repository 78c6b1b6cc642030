PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-slow test-statistics lint

demo: .venv/has-demo
	$(BIN)/bayes-nbm demo

test: .venv/has-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-slow: .venv/has-dev
	$(BIN)/pytest -m slow

# The slow checks of the samplers and of privacy.
test-statistics: .venv/has-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m slow \
		tests/inference/test_posteriors.py tests/inference/test_sampling.py tests/privacy

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One stamp for each extra, so that the demo installs no development tools.
.venv/has-demo .venv/has-dev: .venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit(1)' || \
		{ echo "Python 3.14 is needed: install it, or name it with make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv .venv
