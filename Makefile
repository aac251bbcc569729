PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt
# All that pyproject.toml asks for but llama.cpp, which is compiled meanwhile.
OTHERS := import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(r for r in sum(p["optional-dependencies"].values(), p["dependencies"]) if "llama" not in r))

.PHONY: setup llama-cpp others run matcher reader docs test test-slow lint

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(MAKE) --no-print-directory -j2 llama-cpp others
	$(INSTALL) --editable '.[dask,serve,weights,benchmarks,dev]'
	touch $@

# Other projects may need the parts that this build leaves out, so it stays out of pip's own cache.
llama-cpp:
	SKBUILD_CMAKE_DEFINE="LLAVA_BUILD=OFF;CMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/llama-cpp.cmake" \
		$(INSTALL) --no-deps --cache-dir "$${XDG_CACHE_HOME:-$$HOME/.cache}/oczy/pip" llama-cpp-python

others:
	$(INSTALL) $$($(BIN)/python -c '$(OTHERS)')

run: setup
	$(BIN)/oczy run $(ARGS)

matcher: setup
	$(BIN)/python -m oczy.agent.matcher

reader: setup
	$(BIN)/python -m oczy.critic.reader $(ARGS)

docs: setup
	$(BIN)/python -m docs.generator

test: setup
	$(BIN)/pytest -m 'not slow' -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-slow: setup
	$(BIN)/pytest -m slow $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
