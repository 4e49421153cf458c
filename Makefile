# Each target sets up what it needs in .venv. CONTRIBUTING.md lists them.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
C_FILES := $(shell find fp8ufuncs tests -name '*.[ch]')
CYTHON_FILES := $(shell find fp8ufuncs -name '*.pyx' -o -name '*.pxd')
COMPILED_MODULES := $(subst /,.,$(basename $(filter %.pyx,$(CYTHON_FILES))))
BUILT := $(VENV)/built
FUZZ_SECONDS ?= 600
PINS ?=
LLAMA_CPP ?= build/llama.cpp

# Runs make in a copy of the working tree, which has an environment and a build of its own.
make_in_copy = mkdir -p build/$(1) && git ls-files -co --exclude-standard \
	| tar -cT - --ignore-failed-read | tar -xC build/$(1) && $(MAKE) -C build/$(1)
# Keeps a command's output in a log, and prints that only if the command fails.
quietly = $(1) > $@.log 2>&1 || { cat $@.log; exit 1; }
library = $(shell gcc -print-file-name=$(1).so)

.PHONY: compile demo docs pictures test test-model test-peers test-vendors test-emulated test-installs test-clang \
	exhaustive sanitize fuzz lint format bench bench-quick bench-command bench-layouts \
	bench-cluster bench-formats compare compare-narrow compare-gpus compare-datasets clean

demo: $(BUILT)
	@$(BIN)/python examples/demo.py $(if $(FILE),"$$FILE")

compile: $(BUILT)

# Any warning, such as one about a broken link, fails the build.
docs: $(BUILT) $(VENV)/has-docs
	rm -rf docs/api build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo 'The manual starts at build/docs/index.html.'

pictures: $(BUILT) $(VENV)/has-extras
	$(BIN)/python docs/pictures/draw.py

test: $(BUILT) $(VENV)/has-test
	$(TEST_ENV) $(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

test-model: $(BUILT) $(VENV)/has-test $(VENV)/has-model
	$(BIN)/pytest -q --network tests/dtypes/test_real_model.py

test-peers: $(BUILT) $(VENV)/has-test $(VENV)/has-peers
	$(BIN)/pytest -q --peers -m peers tests/checkpoints tests/test_neighbours.py \
		tests/scaled/test_peer_bits.py tests/checking/test_distance.py tests/docs $(ARGS)

# Quark compiles an extension with the ninja that it installs.
test-vendors: $(BUILT) $(VENV)/has-test $(VENV)/has-vendors
	PATH="$(BIN):$$PATH" $(BIN)/pytest -q --vendors -m vendors tests/checkpoints \
		tests/scaled/test_peer_bits.py $(ARGS)

test-emulated: $(BUILT) $(VENV)/has-test
	$(BIN)/pytest -q --emulated tests/kernels/test_other_architecture.py $(ARGS)

test-installs: $(BUILT) $(VENV)/has-test $(VENV)/has-installs
	$(BIN)/pytest -v --installs tests/test_installs.py

# Makes a target, such as `test` or `demo`, on the newest Python and NumPy.
newest-%:
	$(call make_in_copy,newest) PYTHON=python3.13 PINS='numpy==2.5.*' $*

test-clang:
	export CC=clang; $(call make_in_copy,clang) test

exhaustive: $(BUILT) $(VENV)/has-test
	$(BIN)/pytest -v --exhaustive -m exhaustive $(ARGS)

# Python itself frees little at exit, so tests/test_memory.py looks for leaks instead.
sanitize:
	export FP8UFUNCS_SANITIZERS=address,undefined; $(call make_in_copy,asan) test \
		TEST_ENV='PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD=$(call library,libasan):$(call library,libstdc++)'
	export FP8UFUNCS_SANITIZERS=thread; $(call make_in_copy,tsan) test ARGS=tests/test_threads.py \
		TEST_ENV='OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 \
		setarch -R env LD_PRELOAD=$(call library,libtsan)'

fuzz: fuzz-header fuzz-metadata fuzz-config

fuzz-%: $(BUILT) $(VENV)/has-fuzz
	$(BIN)/python tests/fuzz.py $* -max_total_time=$(FUZZ_SECONDS)

lint: $(BUILT) $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON_FILES)
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist $(COMPILED_MODULES)

format: $(VENV)/has-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(C_FILES)

bench: $(BUILT) $(VENV)/has-bench
	cd benchmarks && $(BIN)/asv machine --yes > /dev/null
	cd benchmarks && $(BIN)/asv run --python=same --show-stderr $(ARGS)

bench-quick: $(BUILT)
	FP8UFUNCS_BENCH_SAMPLE=1 $(BIN)/python -m benchmarks.once

bench-command: $(BUILT) $(VENV)/has-extras
	$(BIN)/python -m benchmarks.command
	$(BIN)/python -m benchmarks.sources

bench-layouts: $(BUILT)
	$(BIN)/python -m benchmarks.layouts $(ARGS)

bench-cluster: $(BUILT) $(VENV)/has-extras
	$(BIN)/python -m benchmarks.cluster

bench-formats: $(BUILT) $(VENV)/has-peers
	$(BIN)/python -m benchmarks.formats $(if $(FILE),"$$FILE")

compare-narrow: $(BUILT) $(VENV)/has-peers | $(LLAMA_CPP)
	OMP_NUM_THREADS=1 FP8UFUNCS_NUM_THREADS=1 $(BIN)/python -m benchmarks.narrow $(LLAMA_CPP)

compare-gpus: $(BUILT)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.gpus $(ARGS)

compare-datasets: $(BUILT) $(VENV)/has-faiss
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 FP8UFUNCS_NUM_THREADS=1 \
		$(BIN)/python -m benchmarks.datasets $(ARGS)

$(LLAMA_CPP):
	micromamba create -qy -p $(abspath $@) -c conda-forge 'llama.cpp=*=cpu*'

compare: $(BUILT) $(VENV)/has-compare
	$(BIN)/python -m benchmarks.compare $(ARGS)

clean:
	rm -rf $(VENV) build docs/api .asv *.egg-info fp8ufuncs/*/*.so

$(VENV)/created:
	@echo 'Making an environment in $(VENV).'
	@$(PYTHON) -m venv $(VENV)
	@$(call quietly,$(BIN)/pip install 'pip>=25.1')
	@touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/created
	@echo 'Installing the packages of the group "$*".'
	@$(call quietly,$(BIN)/pip install --group $* $(PINS))
	@touch $@

$(BUILT): $(VENV)/has-build setup.py $(C_FILES) $(CYTHON_FILES)
	@echo 'Compiling fp8ufuncs, which takes a minute or two.'
	@$(call quietly,$(BIN)/pip install --verbose --no-build-isolation --editable .)
	@touch $@
