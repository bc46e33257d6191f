# Every target sets up .venv first. Choose the interpreter with `make PYTHON=python3.11 ...`.
PYTHON ?= $(shell python3.11 -c '' 2>/dev/null && echo python3.11 || echo python3)
BIN := .venv/bin
READY := .venv/.installed

.NOTPARALLEL:
.PHONY: demo test check install bench results tuning weights learned learned-team certificate

demo: $(READY)
	$(BIN)/surehand run --task occluded --seed 0 --out runs/demo --overwrite

test: $(READY)
	$(BIN)/python -m compileall -q surehand
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

bench: $(READY)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[bench]"
	$(BIN)/python benchmarks/speed.py

# The measurements of docs/results.md, in about seven hours on two cores. Each prints into runs/results/NAME.txt, and is
# made again only when the code or the weights change. Some need outside data, and are left out without it:
# REAL=FOLDER of labelled RGB-D frames, MOSD=FOLDER of mOSD's learn split, and HELD_OUT=FOLDER of scans that no fit saw.
LOOKED := clear,occluded,absent,lookalike
ORDERED := kit,stack,spatial,clear-all
MIX := all,wild,mixed
EVAL := $(BIN)/surehand eval --overwrite
BENCH := $(BIN)/python benchmarks
seeds = --seeds 2000000:$(shell expr 2000000 + $1)
WITH_SCANS := $(if $(HELD_OUT),--objects $(HELD_OUT))
LIBERO := $(BENCH)/libero.py --suite object object_swap object_task --out runs/libero
measure.ten = $(BIN)/surehand train --budget-minutes 10 --workers 1 --out runs/ten --overwrite
measure.gates = $(EVAL) --gates lazy,learned,threshold,runs/ten --tasks $(MIX) $(call seeds,50) --out runs/gates
measure.baselines = $(EVAL) --gates threshold,never,always,scripted,fixed-1,fixed-2,fixed-K $(call seeds,50) --audit \
	--out runs/baselines
measure.info-gain = $(EVAL) --gates threshold,info-gain --tasks $(LOOKED) $(call seeds,100) --out runs/info-gain
measure.ablation = $(BENCH)/ablation.py --baseline runs/gates/episodes.jsonl --out runs/ablation
measure.ceiling = $(BENCH)/ceiling.py $(if $(wildcard runs/learned),--run runs/learned)
measure.families = $(EVAL) --gates learned --tasks fragile,$(ORDERED),tote $(call seeds,50) --out runs/families
measure.orders = $(EVAL) --gates threshold --tasks $(ORDERED),tote --out runs/orders
measure.pybullet = $(EVAL) --gates threshold,learned --engine pybullet $(call seeds,30) --out runs/pybullet
measure.ur5e = $(EVAL) --gates threshold,learned --profile ur5e $(call seeds,20) --out runs/ur5e
measure.xarm6 = $(EVAL) --gates threshold,learned --profile xarm6 $(call seeds,20) --out runs/xarm6
measure.camera = $(EVAL) --gates threshold --profile examples/panda_640.toml $(call seeds,20) --out runs/camera
measure.sites = $(BENCH)/sites.py --out runs/sites $(call seeds,110)
measure.scan_sites = $(BENCH)/sites.py --out runs/scan-sites --sites scans:clear+occluded+absent $(WITH_SCANS) $(call seeds,60)
measure.scan_learned = $(BIN)/python -m surehand.training lessons $(WITH_SCANS) --out runs/taught && $(EVAL) --gates learned \
	--tasks clear,occluded,absent $(WITH_SCANS) --taught runs/taught --without Ask $(call seeds,20) --out runs/scan-learned
measure.hunt = $(BIN)/surehand hunt --budget-minutes 1.5 --seed 1900900 --out runs/hunt --overwrite || test $$? = 3
measure.delegation = $(BENCH)/delegation.py --out runs/delegation
measure.sensors = $(BENCH)/sensors.py $(call seeds,40)
measure.novelty = $(BENCH)/novelty.py $(if $(REAL),--real $(REAL))
measure.real_frames = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 \
	$(BENCH)/real_frames.py --data $(REAL) --robustness
measure.real_queries = $(BENCH)/real_queries.py --data $(MOSD)
measure.image_checks = $(BENCH)/image_checks.py --data $(MOSD)
measure.scans = $(BENCH)/scans.py $(WITH_SCANS) $(call seeds,40)
measure.scan_orders = $(BENCH)/scans.py $(WITH_SCANS) --tasks $(ORDERED) --ways taught $(call seeds,55) \
	--out runs/scan-orders
measure.opengl = $(BENCH)/opengl.py $(WITH_SCANS) --without Ask $(call seeds,15)
measure.libero = $(LIBERO) --starts 10:18 && $(LIBERO) --starts 10:18 --taught && \
	$(LIBERO) --starts 10:11 --gates threshold,lazy,never
measure.teams = $(EVAL) --tasks teams --gates threshold,solo,broadcast,learned $(call seeds,100) --out runs/teams
measure.team_ceiling = $(BENCH)/team_ceiling.py --beside learned
measure.policy_gate = $(BENCH)/policy_gate.py --policy small_policy.policy:SmallPolicy $(WITH_SCANS)
measure.bridge = $(BENCH)/bridge.py --episodes 11 && \
	for arm in fr3 ur5e xarm6; do $(BENCH)/bridge.py --parts episodes --episodes 11 --profile $$arm; done
measure.remote = $(BENCH)/bridge.py --bridge remote --parts episodes,faults --episodes 11
measure.speed = $(MAKE) --silent bench
measure.pretrained_speed = $(BENCH)/pretrained_speed.py $(WITH_SCANS) $(if $(REAL),--real $(REAL))
measure.idle = $(BENCH)/idle.py $(WITH_SCANS)
RESULTS := speed cost scaling soak idle gates baselines info-gain ablation ceiling families orders pybullet ur5e xarm6 \
	camera sites hunt maps delegation hand_eye bridge remote teams team_ceiling team_faults policy_gate policy_faults \
	streaming libero memory fixed_camera planner wild sensors novelty faults $(if $(REAL),real_frames) \
	$(if $(MOSD),real_queries image_checks) $(if $(HELD_OUT),scans scan_orders scan_sites scan_learned opengl pretrained_speed)

results: $(RESULTS:%=runs/results/%.txt)

runs/results/%.txt: $(shell find surehand benchmarks -type f -not -path '*/__pycache__/*') | $(READY)
	@mkdir -p $(@D)
	($(or $(measure.$*),$(BENCH)/$*.py)) > $@.part
	@mv $@.part $@

runs/results/ablation.txt: runs/results/gates.txt
runs/results/gates.txt: runs/results/ten.txt

# The runs on calibration seeds from which the baselines' defaults were chosen; see docs/gates.md.
tuning: $(READY)
	$(EVAL) --gates scripted@28/2,scripted@48/2,scripted@68/2,scripted@48/3,fixed-1,fixed-2,fixed-3,fixed-4 \
		--seeds 1900000:1900015 --out runs/tuning
	$(EVAL) --gates threshold,threshold@0.4,threshold@0.75,threshold@0.82 --tasks $(MIX) --seeds 1900000:1900024 \
		--out runs/tuning-threshold
	$(EVAL) --gates lazy@0,lazy@1 --seeds 1900000:1900008 --out runs/tuning-lazy
	$(EVAL) --gates info-gain@1/10,info-gain@1/100,info-gain@1/300,info-gain@2/10,info-gain@2/100,info-gain@3/10 \
		--tasks $(LOOKED) --seeds 1900000:1900020 --out runs/tuning-looks

FITTED_ON = --objects $(or $(SCANS),$(error Give SCANS=FOLDER, the scans to fit on. See docs/method.md))
weights: $(READY)
	$(BIN)/python -m surehand.training clip
	$(BIN)/python -m surehand.training heaps
	$(BIN)/python -m surehand.training captions
	$(BIN)/surehand calibrate grounder $(FITTED_ON) --lessons --out surehand/weights/identity --overwrite
	$(BIN)/python -m surehand.training solvability $(FITTED_ON)
	$(BIN)/python -m surehand.training calibration
	$(MAKE) learned learned-team certificate

LEARNED := surehand/weights/learned
learned: $(READY)
	$(BIN)/python -m surehand.training lessons $(FITTED_ON) --out runs/taught-fit
	$(BIN)/surehand train --tasks $(MIX),fragile,kit,stack,spatial --wide $(FITTED_ON) --taught runs/taught-fit \
		--traces 340 --scenes 170 --updates 2 --seed 1 --budget-minutes 600 --uncertified --out runs/learned --overwrite
	rm -f $(LEARNED)/certificate.json
	cp runs/learned/gate.json runs/learned/policy.safetensors $(LEARNED)

learned-team: $(READY)
	$(BIN)/surehand train --tasks teams --scenes 10 --updates 26 --traces 87 --budget-minutes 120 --uncertified \
		--out runs/learned-team --overwrite
	cp runs/learned-team/gate.json runs/learned-team/policy.safetensors surehand/weights/team/learned

CERTIFY := $(BIN)/surehand calibrate gate --overwrite
certificate: $(READY)
	$(CERTIFY) --risk 0.01 --seeds 1300000:1300096 --out surehand/weights/certificate.json
	$(CERTIFY) --risk 0.01 --seeds 1300000:1300096 --gate $(LEARNED)
	$(CERTIFY) --tasks teams --risk 0.02 --alpha-final 0.9 --seeds 1400000:1400063 --out surehand/weights/team/certificate.json

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Surehand needs Python 3.11 or later. Run: make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time takes a few minutes, most of them for PyTorch."
	@$(BIN)/python -c 'import sys; sys.version_info < (3, 12) or print("On this Python, pip also compiles PyBullet. That needs a C++ compiler and about ten CPU-minutes.")'
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
