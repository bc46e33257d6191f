# Every target sets up .venv first. Choose the interpreter with `make PYTHON=python3.11 ...`.
PYTHON ?= $(shell python3.11 -c '' 2>/dev/null && echo python3.11 || echo python3)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test check install results weights

demo: $(READY)
	$(BIN)/surehand run --task occluded --seed 3 --out runs/demo --overwrite

test: $(READY)
	$(BIN)/python -m pytest

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

# The measurements of docs/results.md at 100 seeds a task, in about an hour on two cores.
results: $(READY)
	$(BIN)/surehand eval --tasks all,mixed --gates threshold --out runs/mujoco --overwrite
	$(BIN)/surehand eval --tasks all --gates threshold --engine pybullet --out runs/pybullet --overwrite
	$(BIN)/surehand eval --tasks occluded --gates never --out runs/never --overwrite
	$(BIN)/python benchmarks/ablation.py --baseline runs/mujoco/episodes.jsonl --out runs/ablation
	$(BIN)/python benchmarks/cost.py

weights: $(READY)
	$(BIN)/python -m surehand.training clip
	$(BIN)/python -m surehand.training solvability

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Surehand needs Python 3.11 or later. Run: make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time takes a few minutes, most of them for PyTorch."
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
