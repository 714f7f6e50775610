# The front door. CMake does the building.
BUILD ?= build
JOBS ?= $(shell nproc)

.PHONY: all clean

all: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --parallel $(JOBS)

$(BUILD)/build.ninja:
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS)

clean:
	rm -rf $(BUILD)
