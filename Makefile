PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
BENCHMARKS ?= headline commands overhead scale stop live lens_grid lens_accuracy photometric \
	calibration_speed marker_accuracy marker_detection marker_search marker_training \
	nvpo_accuracy nvpo_search nvpo_speed
EXPERIMENTS ?= lens_paper lens_noise lens_survey nvpo_ablation nvpo_paper_small
BENCH := $(BIN)/python -m benchmarks

.PHONY: search test gpu-check lint bench setup

search: setup
	$(BIN)/python search/lens_grid.py $(ARGS)

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

gpu-check: setup
	$(BIN)/pytest -m gpu --durations=0 $(ARGS) tests/gpu

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	set -e; for name in $(BENCHMARKS); do $(BENCH).$$name; done
	set -e; for name in $(EXPERIMENTS); do $(BIN)/parfocal run $$name; done
	$(BENCH).nvpo_ablation runs/nvpo_ablation
	$(BENCH).curves runs/curves && $(BENCH).steps runs/curves
# These need other people's data, which docs/benchmarks.md lists.
	$(if $(TASKSET),$(BENCH).steps $(TASKSET))
	$(if $(CORNERS),$(BENCH).lens_accuracy $(CORNERS) && $(BENCH).calibration_accuracy $(CORNERS))
	$(if $(BOARDS),$(BENCH).photometric real $(BOARDS))
	$(if $(STREETS),$(BENCH).nvpo_accuracy $(STREETS))
	if command -v nvidia-smi; then $(BENCH).gpu; fi

setup: .venv/.installed

.venv/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
# mrcal is a peer in tests and benchmarks. Its viewer, which they do not use, needs FLTK to build.
	-$(BIN)/pip install --quiet --no-deps --only-binary :all: mrcal
	touch $@
