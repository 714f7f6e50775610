# The front door. CMake does the building; docs/contributing.md explains each target.
BUILD ?= build
JOBS ?= $(shell nproc)
# Files of tests that run at once. Each test is a job of several ranks, so more than two seldom help.
WORKERS ?= 2
PREFIX ?= /opt/keel
# The system's, since that is the one that Debian's pytest is installed for.
PYTHON ?= /usr/bin/python3

REPORTS = $(abspath $(BUILD))/reports
GENERATOR = $(if $(shell command -v ninja),Ninja,Unix Makefiles)
MAKEFLAGS += --no-print-directory

# $(call provide,GROUP...) installs what is missing. CMake remembers what it did not find, so it starts over.
provide = scripts/setup --check $(1) 2>/dev/null || { scripts/setup $(1) && rm -f $(BUILD)/CMakeCache.txt; }
# $(call build,TARGET...)
build = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS) --target $(1)

.PHONY: all configure demo test lint bench soak fuzz sweep sanitize hardship reference product install package clean
.NOTPARALLEL:

all: configure
	@$(call build,all)

# A configuration that failed leaves a cache but no build system, and is tried again.
configure:
	@if [ ! -f $(BUILD)/build.ninja ] && [ ! -f $(BUILD)/Makefile ]; then \
	    scripts/setup --check build && cmake -S . -B $(BUILD) -G '$(GENERATOR)' $(CMAKE_FLAGS); \
	elif [ ! -f $(BUILD)/CMakeCache.txt ] || [ -n '$(CMAKE_FLAGS)' ]; then \
	    cmake -S . -B $(BUILD) -G "$$([ -f $(BUILD)/build.ninja ] && echo Ninja || echo Unix Makefiles)" \
	        $(CMAKE_FLAGS); \
	fi

demo:
	@$(call provide,build extras)
	@$(MAKE) configure
	@$(call build,product example_heat)
	@scripts/demo $(BUILD)

test:
	@$(call provide,build extras package test)
	@scripts/setup reference ucc
	@$(MAKE) all
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error \
	    --output-junit $(REPORTS)/unit.xml; unit=$$?; \
	KEEL_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(WORKERS) --dist loadfile \
	    --junitxml $(REPORTS)/job.xml $(PYTEST_FLAGS) && \
	[ $$unit = 0 ]

lint:
	@$(call provide,build extras test lint)
	@scripts/setup ruff
	@$(PYTHON) -B scripts/lint.py --build $(BUILD) --report $(REPORTS)/lint.xml $(FILES)

bench:
	@$(call provide,build bench)
	@$(MAKE) all >&2
	@$(PYTHON) -B bench/run.py --build $(BUILD) $(BENCH_FLAGS) $(SECTIONS)

reference: configure
	@$(call build,keel-manual)
	$(BUILD)/tools/keel-manual reference docs/reference.md

soak:
	@$(call provide,build extras test)
	@$(MAKE) all
	@KEEL_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/job/soak.py $(SOAK_FLAGS)

fuzz:
	@$(call provide,build fuzz)
	@$(MAKE) configure
	@cmake --build $(BUILD) --parallel $(JOBS) --target fuzzers >&2
	@CC=clang $(MAKE) configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS='-DKEEL_FUZZ=ON -DKEEL_SANITIZE=address,undefined' >&2
	@cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzzers >&2
	@$(PYTHON) -B scripts/fuzz.py --build $(BUILD) --fuzzers $(BUILD)-fuzz --jobs $(JOBS) $(FUZZ_FLAGS)

sanitize:
	@$(call provide,build extras test)
	@$(MAKE) all >&2
	@JOBS=$(JOBS) PYTHON=$(PYTHON) scripts/sanitize $(BUILD) $(SANITIZERS)

hardship:
	@$(call provide,build extras test)
	@$(MAKE) all >&2
	@PYTHON=$(PYTHON) scripts/hardship $(BUILD) $(PYTEST_FLAGS)

sweep:
	@$(call provide,build)
	@$(MAKE) all >&2
	@KEEL_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/job/sweep.py --jobs $(JOBS) $(SWEEP_FLAGS)

product: configure
	@$(call build,product)

# The shell leaves the ~ of PREFIX=~/x alone, unless it is bash.
install: product
	@packaging/install $(BUILD) '$(DESTDIR)$(if $(filter ~%,$(firstword $(PREFIX))),$(subst ~,$(HOME),$(PREFIX)),$(PREFIX))'
	@echo 'Keel is in $(DESTDIR)$(PREFIX). Put its bin in your PATH, and try: keel doctor'

package:
	@$(call provide,build extras package)
	@$(MAKE) product
	@packaging/package $(BUILD) $(BUILD)/packages

clean:
	rm -rf $(BUILD)
