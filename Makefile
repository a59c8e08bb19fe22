PYTHON ?= python3
BIN := .venv/bin
EXTRAS := cluster,delta,join,kafka,onnx,redis,serve,signals,sklearn,stores
# More workers than cores, since many tests wait for a server.
SIDE_BY_SIDE := --numprocesses 3 --dist worksteal
PARSERS := $(addprefix tests/test_,delimited.py json_lines.py sparse.py serving.py)

.PHONY: demo test test-all pytest test-long test-bounds test-oldest test-wheel test-install lint signatures bench bench-accuracy bench-exploring bench-serving paper fuzz

demo: .venv/installed-core
	mkdir -p build/demo
	$(BIN)/trenches warm
	$(BIN)/trenches simulate -o build/demo/all.csv --rows 1100000
	head -n 1000001 build/demo/all.csv > build/demo/clicks.csv
	sed 2,1000001d build/demo/all.csv > build/demo/fresh.csv
	$(BIN)/trenches train build/demo/clicks.csv -o build/demo/ctr.model --auto \
		--time time --query query_id --text query
	$(BIN)/trenches evaluate build/demo/ctr.model build/demo/fresh.csv --slice country,device \
		--group query_id --importance --report build/demo/report.html
	$(BIN)/trenches predict build/demo/ctr.model build/demo/fresh.csv --keep ad \
		-o build/demo/predictions.csv
	$(BIN)/trenches train build/demo/clicks.csv --config examples/variants.toml \
		--report build/demo/variants.html
	@echo "Open build/demo/report.html and build/demo/variants.html in a browser."

test: lint pytest

pytest: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) -m 'not long' $(ARGS)

# `make test`, and what it leaves out.
test-all: test test-long test-wheel test-bounds

# Kills, Ray, compiling from nothing, and what takes several seconds.
test-long: .venv/installed-dev
	$(BIN)/pytest $(SIDE_BY_SIDE) -m long $(ARGS)

# The tests that reach the kernels which parse outside bytes, with every index checked.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/build/bounds $(BIN)/pytest $(PARSERS) $(ARGS)

# The tests, on the oldest version that we declare of every dependency.
test-oldest: build/oldest.txt
	$(PYTHON) -m venv build/oldest
	build/oldest/bin/python -m pip install --quiet --constraint $< --editable '.[dev]'
	build/oldest/bin/pytest $(SIDE_BY_SIDE) $(ARGS)

# The main job, from a clean install of the wheel, on the oldest versions and without extras.
test-wheel: build/oldest.txt | $(BIN)/python
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	PIP_CONSTRAINT=$(CURDIR)/$< tests/install.sh dist/*.whl $(PYTHON)

# The same with every extra and the newest versions, and from the last commit by a git URL.
test-install: test-wheel
	WARM=1 tests/install.sh "$$(echo dist/*.whl)[$(EXTRAS)]" $(PYTHON)
	tests/install.sh git+file://$(CURDIR) $(PYTHON)
	tests/install.sh "trenches[$(EXTRAS)] @ git+file://localhost$(CURDIR)" $(PYTHON)

build/oldest.txt: pyproject.toml
	mkdir -p build
	$(PYTHON) tests/oldest.py > $@

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Lists the kernels that `trenches warm` compiles.
signatures: .venv/installed-dev
	rm -rf build/signatures && mkdir -p build/signatures
	cd build/signatures && NUMBA_CACHE_DIR=cache ../../$(BIN)/python ../../tests/ordinary_jobs.py --list >/dev/null

bench: .venv/installed-dev .venv/installed-bench .venv/installed-xlearn
	$(BIN)/python -m bench $(ARGS)

bench-accuracy: .venv/installed-bench
	$(BIN)/python -m bench.accuracy $(ARGS)

bench-exploring: .venv/installed-dev
	$(BIN)/python -m bench.exploring $(ARGS)

bench-serving: .venv/installed-dev .venv/installed-bench
	$(BIN)/python -m bench.serving $(ARGS)

paper: .venv/installed-dev
	$(BIN)/python -m paper $(ARGS)

fuzz: .venv/installed-fuzz
	$(BIN)/python tests/fuzz.py -max_total_time=600 -timeout=120 -max_len=2000 $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# xLearn has no wheel, and builds only with a C++ compiler and a CMake before 4. If it fails to
# build, its job fails and the others run.
.venv/installed-xlearn: | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'cmake<4' setuptools wheel
	-PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --quiet --no-build-isolation \
		xlearn==0.40a1 && touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
