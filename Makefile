# Shortcuts around CMake. Dependencies are installed into .deps, and nowhere else.

PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE := .deps/build/bin/cmake
GRAFTWORK := build/bin/graftwork
TEST_PYTHON := .deps/test/bin/python
TF_PYTHON := .deps/tf/bin/python
NEWEST_PYTHON := .deps/newest/bin/python
# The newest ONNX Runtime, both as the one that Graftwork loads and as the tests' judge.
NEWEST_RUNTIME := $(abspath .deps/newest/runtime)
ON_NEWEST_RUNTIME := PYTHONPATH=$(NEWEST_RUNTIME) \
	GRAFTWORK_ONNXRUNTIME_LIB=$(NEWEST_RUNTIME)/onnxruntime/capi
RUNTIME_TESTS := $(addprefix tests/,cast cut fold opsets optimize random_graphs running \
	plugins/test_replace.py quantize/test_onnx_weights.py quantize/test_onnx_calibrated.py \
	quantize/test_onnx_dequantize.py weights/test_calibration.py weights/test_calibration_padding.py weights/test_reconstruct.py)
PYTEST = -m pytest --numprocesses $(JOBS) --dist worksteal $(PYTEST_FLAGS)
INSTALL := $(PYTHON) scripts/install_environment.py $(if $(INSTALLER),--installer $(INSTALLER))
BUILD := $(CMAKE) --build --preset release --parallel $(JOBS)
LINT := .deps/lint/bin
CPP_FILES = $(shell find bench examples include python src tests -name '*.cpp' -o -name '*.h')
# What the OpenVINO provider needs to load its own engines, and does not ship.
OPENVINO_READER := libopenvino_ir_frontend.so.2541 libpugixml.so.1
DEMO := build/demo
DEMO_MODEL := $(or $(MODEL),$(DEMO)/model.onnx)

.PHONY: build wheel demo test test-quick test-packages test-sanitized fuzz bench lint format clean
.PHONY: test-arm configure quick-tools test-tools sanitized-tools lint-tools
.NOTPARALLEL:

build: configure
	$(BUILD) --target graftwork graftwork_library make_demo_model gpt2 llama

wheel:
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

demo: configure
	$(BUILD) --target graftwork make_demo_model
	$(if $(MODEL),,build/bin/make_demo_model $(DEMO_MODEL))
	$(GRAFTWORK) prune "$(DEMO_MODEL)" -o $(DEMO)/pruned.onnx
	$(GRAFTWORK) strip $(DEMO)/pruned.onnx -o $(DEMO)/stripped.onnx
	$(GRAFTWORK) reconstruct $(DEMO)/stripped.onnx -o $(DEMO)/reconstructed.onnx

test: test-tools
	build/bin/unit_tests --gtest_brief=1
	build/bin/thread_tests --gtest_brief=1
	$(TEST_PYTHON) $(PYTEST)
	$(TF_PYTHON) $(PYTEST) tests/tensorflow
	$(NEWEST_PYTHON) $(PYTEST) tests/*/test_newest_*.py
	$(ON_NEWEST_RUNTIME) $(TEST_PYTHON) $(PYTEST) $(RUNTIME_TESTS) --ignore tests/running/test_mutations.py

test-quick: quick-tools
	build/bin/unit_tests --gtest_brief=1
	$(TEST_PYTHON) $(PYTEST) -m "not slow"

test-packages: test-tools
	$(TEST_PYTHON) -m pytest tests/packages $(PYTEST_FLAGS)

test-arm: configure
	$(PYTHON) scripts/test_on_arm.py

test-sanitized: sanitized-tools
	ASAN_OPTIONS=detect_container_overflow=0 LSAN_OPTIONS=suppressions=tests/fuzz/leaks.txt \
		build-sanitize/bin/unit_tests --gtest_brief=1
	build-threads/bin/thread_tests --gtest_brief=1
	$(TEST_PYTHON) -m tests.fuzz

fuzz: sanitized-tools
	$(TEST_PYTHON) -m tests.fuzz --seconds 600 $(FUZZ_FLAGS)

bench: test-tools
	$(TEST_PYTHON) -m bench $(BENCH_FLAGS)

lint: test-tools lint-tools
	$(PYTHON) scripts/check_layers.py
	@$(LINT)/clang-format --dry-run --Werror $(CPP_FILES)
	$(LINT)/ruff format --check
	$(LINT)/ruff check
	$(LINT)/mypy --python-executable $(TEST_PYTHON)
	$(PYTHON) scripts/clang_tidy.py

format: lint-tools
	@$(LINT)/clang-format -i $(CPP_FILES)
	$(LINT)/ruff check --fix-only --quiet
	$(LINT)/ruff format

clean:
	rm -rf build build-* dist

configure:
	@$(INSTALL) environment.yml .deps/build
	@test -f build/build.ninja || $(CMAKE) --preset release --log-level=WARNING

quick-tools: configure
	@$(INSTALL) tests/environments/main.yml .deps/test
	@$(CMAKE) --preset release --log-level=WARNING -DGRAFTWORK_BUILD_PYTHON=ON \
		-DPython_EXECUTABLE=$(abspath $(TEST_PYTHON)) >/dev/null
	$(BUILD)

test-tools: quick-tools
	@$(INSTALL) tests/environments/tensorflow.yml .deps/tf
	@$(INSTALL) tests/environments/newest.yml .deps/newest
	@$(INSTALL) tests/environments/compressor.yml .deps/compressor
	@$(INSTALL) tests/environments/tokenizers.yml .deps/tokenizers
	@mkdir -p $(NEWEST_RUNTIME)
	@ln -sfn ../lib/python3.11/site-packages/onnxruntime $(NEWEST_RUNTIME)/onnxruntime
	@$(INSTALL) tests/environments/openvino.yml .deps/openvino
	@cp -u $(addprefix .deps/openvino/lib/,$(OPENVINO_READER)) \
		.deps/openvino/lib/python3.11/site-packages/onnxruntime/capi

sanitized-tools: test-tools lint-tools
	for preset in sanitize threads; do \
		$(CMAKE) --preset $$preset --log-level=WARNING && \
		$(CMAKE) --build --preset $$preset --parallel $(JOBS) || exit; \
	done

lint-tools:
	@$(INSTALL) scripts/lint-environment.yml .deps/lint
