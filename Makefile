# Every target does its own set-up, in .venv and .envs. `demo` and `test` need only Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
PYTEST := $(BIN)/python -m pytest -q
BENCH := $(BIN)/python -m benchmarks
LEDGER := .envs/ledger

.PHONY: demo dashboard test lint test-all test-services test-frameworks test-hosts test-latest test-versions soak fuzz bench clean

demo: .venv/.demo
	@$(BIN)/python examples/demo.py

dashboard: .venv/.demo
	XYBERN_HOME=.demo/host $(BIN)/xybern serve

# Many tests wait for another process, so four workers suit even two cores.
test: .venv/.test
	$(PYTEST) -n 4

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Also needs PostgreSQL's server programs, Chromium, Node and npm.
test-all: test test-services test-frameworks

test-services: .venv/.test .venv/.browser
	$(PYTEST) -n auto --maxprocesses 4 -m "slow or postgres or browser or pypi_client or packaging or peers"

test-frameworks: .venv/.test
	$(BIN)/python tests/environments/run.py

# Real coding agents, with a scripted model. It needs Linux, Node with npm, git and iproute2.
test-hosts: .venv/.test
	$(BIN)/python -m tests.hosts

test-latest: .venv/.test
	$(BIN)/python tests/environments/run.py --latest

# The quick and slow tests on another Python (NEWEST=path), and with the lowest versions that pyproject.toml claims.
test-versions: .venv/.test
	$(BIN)/python tests/environments/versions.py $(or $(NEWEST),3.15)

soak: .venv/.test
	$(BIN)/python -m soak

fuzz: .venv/.test
	$(BIN)/python -m fuzz

bench: .venv/.test .envs/charter-peers/ready .envs/pypi-client/ready .envs/guards/ready .envs/litellm/ready
	.envs/charter-peers/bin/python -m benchmarks.charter
	$(BENCH).charter_tests
	$(BENCH).startup
	$(BENCH).overhead
	$(BENCH).traffic $(RUNS)
	$(BENCH).conversation
	$(BENCH).intake
	$(BENCH).frameworks
	$(BENCH).scaling
	$(BENCH).remote
	$(BENCH).server --postgres
	$(BENCH).neighbours
	$(BENCH).growth
	$(BENCH).capacity
	$(BENCH).hook
	$(BENCH).proxy
	$(BENCH).model_calls
	$(BENCH).inbox
	rm -rf $(LEDGER) && $(BENCH).ledgers $(LEDGER) 1000000
	$(BENCH).learning --home $(LEDGER)
	$(BENCH).verify --home $(LEDGER)
	$(BENCH).commands --home $(LEDGER)
	$(BENCH).api --home $(LEDGER)
	$(BENCH).dashboard --home $(LEDGER)
	rm -rf $(LEDGER)

clean:
	rm -rf .venv .envs .demo dist

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Xybern needs Python 3.11 or later. Name one with PYTHON=..."; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.%: pyproject.toml | $(BIN)/python
	@echo "Installing what '$*' needs into .venv"
	@$(BIN)/python -m pip install -q --disable-pip-version-check "pip>=25.1"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -e ".[$(if $(filter demo,$*),server,all)]" --group $*
	@touch $@

# Peers, as black boxes, each kind in an environment of its own.
.envs/charter-peers/ready: benchmarks/peers.txt | .venv/.test
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) -e . -r $<
	@touch $@

.envs/pypi-client/ready .envs/guards/ready .envs/litellm/ready: .envs/%/ready: benchmarks/%.txt | .venv/.test
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) -r $<
	@touch $@
