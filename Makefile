# Every target does its own set-up, in .venv and .envs. It needs only Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
UV := $(BIN)/uv
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4

.PHONY: demo test lint test-all test-frameworks test-latest bench clean

demo: .venv/.demo
	@$(BIN)/python examples/demo.py

test: .venv/.test
	$(PYTEST)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-all: test test-frameworks

test-frameworks: .venv/.test
	$(BIN)/python tests/environments/run.py

test-latest: .venv/.test
	$(BIN)/python tests/environments/run.py --latest

clean:
	rm -rf .venv .envs .demo dist

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Xybern needs Python 3.11 or later. Name one with PYTHON=..."; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.%: pyproject.toml | $(BIN)/python
	@echo "Installing what '$*' needs into .venv"
	@$(BIN)/python -m pip install -q --disable-pip-version-check "pip>=25.1"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$(EXTRAS_$*)]" --group $*
	@touch $@

EXTRAS_demo := server
EXTRAS_test := all
EXTRAS_lint := all
