# Every target but status first sets up .venv, from the exact pins. It needs only Python 3.11 or newer.
PYTHON ?= python3
RESULTS ?= results/desk
NOTEBOOKS ?= notebooks/0[02]_*.ipynb notebooks/2*.ipynb

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test lab status figures notebooks site bench check-learning check-gpu setup

run: setup  ## ACN on HalfCheetah, at the paper's settings, in minutes
	@mkdir -p out
	"$(BIN)/papermill" notebooks/10_run_main_comparison.ipynb out/run.ipynb -p profile quick --log-output --no-progress-bar

test: setup  ## Lint, types, tests and every notebook
	"$(BIN)/ruff" check --no-cache .
	"$(BIN)/ruff" format --no-cache --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/pytest" --nbval --numprocesses 2 --dist loadfile --no-loadscope-reorder

lab: setup  ## JupyterLab, on the first notebook
	"$(BIN)/jupyter" lab --LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb

status:  ## Where each run in RESULTS stands, also while a sweep is running
	@"$(BIN)/python" -m acn_lib.experiments.progress "$(RESULTS)"

figures: setup  ## Every figure and table, from the runs in RESULTS
	@mkdir -p out
	"$(BIN)/python" notebooks/redraw.py "$(RESULTS)"
	@echo "The files are in $(RESULTS)/figures and $(RESULTS)/tables, and the executed notebooks in out."

notebooks: setup  ## Execute NOTEBOOKS in place: by default, those that show results/desk
	"$(BIN)/jupyter" nbconvert --to notebook --execute --inplace --ExecutePreprocessor.record_timing=False \
		--coalesce-streams $(NOTEBOOKS)

site: setup  ## The stored notebooks and the docs as web pages. A broken link fails it
	@rm -rf out/site out/site-cache
	"$(BIN)/sphinx-build" --quiet --fail-on-warning --conf-dir docs/site --doctree-dir out/site-cache . out/site
	@echo "Open out/site/index.html."

bench: setup  ## Timings beside Stable-Baselines3, SBX and RLtools, which it installs
	"$(BIN)/pip" install --quiet --constraint requirements.txt --editable ".[bench]"
	"$(BIN)/python" -m benchmarks.updates
	"$(BIN)/python" -m benchmarks.interfaces
	"$(BIN)/python" -m benchmarks.runs

check-learning: setup  ## That td3 and acn learn HalfCheetah: about ten minutes
	"$(BIN)/pytest" tests -m slow

check-gpu: setup  ## The CUDA tests, the GPU benchmark and a short sweep, with one report
	"$(BIN)/python" -m benchmarks.check_gpu

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(None if sys.version_info >= (3, 11) else 'This needs Python 3.11 or newer: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --disable-pip-version-check --requirement requirements.txt --editable .
	@touch $@
