# make                    the libraries, in target/release/lib, and the command, target/release/millrace
# make install PREFIX=dir the libraries, headers, command, and files for pkg-config and CMake
# make dist               the same as a tarball, for glibc 2.28 and later; test-dist builds the demo from it
# make demo               classify handwritten digits from C
# make test               every test (test-rust, test-c, test-examples and test-object-store run one kind)
# make test-tensorflow    load models that were saved from C in TensorFlow, which $PYTHON must have
# make test-beside        the library and Python's TensorFlow in one process, if $PYTHON has it
# make test-valgrind      the C tests under valgrind; ONLY=names picks tests
# make test-cluster       servers in processes of their own, and TensorFlow's too if $PYTHON has it; ONLY=names picks tests
# make fuzz               each fuzz target under cargo-fuzz for FUZZ_SECONDS (600); ONLY=names picks targets
# make bench              the C benchmarks, in target/release/benches; they time any libtensorflow.so.2
# make compare-plugins REFERENCE=dir  run the example plugins on TensorFlow's library and on this one
# make headers            regenerate include/ (check-headers only compares)
# make op-table           regenerate the table of ops in docs/compatibility.md
#
# PROFILE=dev builds quickly, without optimisation and without the object-store plugin; OBJECT_STORE=yes or no decides that.
# TARGET is the Rust target of another machine, and RUNNER a command that runs the C tests and the demo, such as an emulator.

PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
CFLAGS ?= -O2 -g
OBJECT_STORE ?= $(if $(filter dev,$(PROFILE)),no,yes)

PROFILE_FLAGS := --profile $(PROFILE) $(TARGET:%=--target %)
OUT := $(CARGO_TARGET_DIR)/$(TARGET:%=%/)$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
ARCHIVE := $(OUT)/libtensorflow.a
SONAME := libtensorflow.so.2
LIBRARY := $(OUT)/lib/$(SONAME)
COMMAND := $(OUT)/millrace
# Links to the one library, so that every name reaches the same state.
ALIASES := libtensorflow.so libtensorflow_framework.so libtensorflow_framework.so.2
SYSTEM_LIBS := -lpthread -ldl -lm

WARNINGS := -Wall -Wextra -pedantic-errors -Werror
HEADERS := $(shell find include -name '*.h')
C_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard capi-tests/*.c))
TEST_PLUGINS := $(foreach name,$(basename $(wildcard capi-tests/plugins/*.c capi-tests/plugins/*.cc)),\
  $(OUT)/$(name).so $(OUT)/$(name).linked.so)
PLUGIN_EXAMPLES := $(patsubst %/expected.txt,%,$(wildcard c-examples/plugins/*/expected.txt))
EXAMPLE_PLUGINS := $(foreach name,$(basename $(wildcard c-examples/plugins/*/plugin.c*)),\
  $(OUT)/$(name).so $(OUT)/$(name).linked.so)

.PHONY: test-plugin-examples compare-plugins
.PHONY: all demo bench test test-rust test-c test-examples headers check-headers op-table clean FORCE
.DELETE_ON_ERROR:

all: $(LIBRARY) $(COMMAND)

$(ARCHIVE): FORCE
	$(CARGO) build $(PROFILE_FLAGS) $(CARGO_FLAGS) --lib

$(COMMAND): FORCE
	$(CARGO) build $(PROFILE_FLAGS) $(CARGO_FLAGS) --bin millrace

# Cargo cannot give a cdylib's symbols a version, so the shared library is linked here. It is never unloaded
# (nodelete), so that a dlclose is safe while a session exists, or while a thread is still on its way out.
$(LIBRARY): $(ARCHIVE) src/capi/exports.map
	@mkdir -p $(@D)
	$(CC) -shared -o $@ -Wl,--whole-archive $< -Wl,--no-whole-archive \
	  -Wl,-soname,$(SONAME),--version-script=src/capi/exports.map,--gc-sections,--as-needed,-O1,-Bsymbolic \
	  -Wl,-z,defs,-z,nodelete,-z,noexecstack,-z,relro,-z,now -Wl,--strip-debug $(LDFLAGS) $(SYSTEM_LIBS)
	for name in $(ALIASES); do ln -sf $(SONAME) $(@D)/$$name; done

# A C program in capi-tests/ or c-examples/.
$(OUT)/%: %.c $(HEADERS) $(wildcard capi-tests/*.h c-examples/*.h) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -DPLUGIN_DIR='"$(OUT)/capi-tests/plugins/"' -o $@ $< \
	  -L$(OUT)/lib -Wl,-rpath,'$$ORIGIN/../lib' $(LDFLAGS) -ltensorflow $(SYSTEM_LIBS)

$(OUT)/%: %.cc $(HEADERS) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(WARNINGS) $(CFLAGS) -Iinclude -o $@ $< \
	  -L$(OUT)/lib -Wl,-rpath,'$$ORIGIN/../lib' $(LDFLAGS) -ltensorflow

# Each plugin is built twice: NAME.so takes the API from its host, and NAME.linked.so names the library.
PLUGIN_FLAGS = $(WARNINGS) $(CFLAGS) -Iinclude -shared -fPIC -o $@ $< $(LDFLAGS) -lpthread
PLUGIN_NEEDS := $(HEADERS) $(wildcard capi-tests/*.h capi-tests/plugins/*.h)

$(OUT)/%.so: %.c $(PLUGIN_NEEDS)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(PLUGIN_FLAGS)

$(OUT)/%.so: %.cc $(PLUGIN_NEEDS)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(PLUGIN_FLAGS)

$(OUT)/%.linked.so: %.c $(PLUGIN_NEEDS) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(PLUGIN_FLAGS) -L$(OUT)/lib -ltensorflow_framework

$(OUT)/%.linked.so: %.cc $(PLUGIN_NEEDS) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(PLUGIN_FLAGS) -L$(OUT)/lib -ltensorflow_framework

$(C_TESTS): | $(TEST_PLUGINS)
$(OUT)/capi-tests/unload: private override LDFLAGS += -Wl,--as-needed
$(OUT)/capi-tests/nulls: private override CFLAGS += -O0 -I$(OUT)/capi-tests
$(OUT)/capi-tests/nulls: $(OUT)/capi-tests/null_calls.h
$(OUT)/capi-tests/null_calls.h: capi-tests/nulls/generate.py capi-tests/nulls.c $(HEADERS)
	@mkdir -p $(@D)
	python3 $< > $@
$(OUT)/capi-tests/file_systems $(OUT)/capi-tests/file_plugins: | $(OUT)/c-examples/plugins/file_system/plugin.so

$(OUT)/c-examples/plugins/%/host: c-examples/plugins/%/host.c $(HEADERS) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -o $@ $< \
	  -L$(OUT)/lib -Wl,-rpath,'$$ORIGIN/../../../lib' $(LDFLAGS) -ltensorflow $(SYSTEM_LIBS)

$(OUT)/c-examples/go-digits: $(wildcard c-examples/go/*) $(HEADERS) | $(LIBRARY)
	cd c-examples/go && CGO_ENABLED=1 CGO_CFLAGS="-I$(CURDIR)/include" GOCACHE="$(abspath $(OUT))/go-cache" \
	  CGO_LDFLAGS="-L$(abspath $(OUT))/lib -Wl,-rpath,$(abspath $(OUT))/lib" go build -buildvcs=false -o "$(abspath $@)"

$(OUT)/c-examples/rust-digits: c-examples/rust/digits.rs | $(LIBRARY)
	@mkdir -p $(@D)
	MAKEFLAGS= rustc --edition 2024 -D warnings -o $@ $< -L $(OUT)/lib -C link-arg=-Wl,-rpath,'$$ORIGIN/../lib'

# The benchmarks load a library when they run, so they are built without one.
bench: $(patsubst %.c,$(OUT)/%,$(wildcard benches/*.c))

$(OUT)/benches/large_graphs: capi-tests/large_graphs.h
$(OUT)/benches/%: benches/%.c benches/harness.h $(HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude -o $@ $< $(LDFLAGS) $(SYSTEM_LIBS)

demo: $(OUT)/c-examples/digits
	@$(RUNNER) $< c-examples/digits-model c-examples/digits.txt

# Cargo uses every core by itself. Once it is done, the C programs are built and run side by side.
test: test-rust $(LIBRARY)
	@$(MAKE) --no-print-directory --jobs=$$(nproc) --output-sync --assume-old=$(ARCHIVE) test-cluster test-c test-beside test-examples
ifeq ($(OBJECT_STORE),yes)
	@$(MAKE) --no-print-directory test-object-store
endif

test-rust:
	$(CARGO) test --workspace

test-c: $(C_TESTS)
	@RUNNER='$(RUNNER)' capi-tests/run $^

FUZZ_SECONDS ?= 600
.PHONY: fuzz
fuzz:
	src/fuzz/libfuzzer/run $(CARGO_TARGET_DIR)/fuzz $(FUZZ_SECONDS) $(ONLY)

PYTHON ?= python3
.PHONY: test-tensorflow
$(OUT)/capi-tests/tensorflow/tune: private SYSTEM_LIBS += -Wl,-rpath,'$$ORIGIN/../../lib'
test-tensorflow: $(addprefix $(OUT)/capi-tests/,save_model tensorflow/tune)
	$(PYTHON) capi-tests/tensorflow/saving.py $(OUT)/capi-tests

.PHONY: test-beside
test-beside: $(LIBRARY)
	@if $(PYTHON) -c 'import importlib.util as u; exit(not u.find_spec("tensorflow"))'; then \
	  printf '%s\n' first second | TF_CPP_MIN_LOG_LEVEL=3 xargs -n 1 -P 2 $(PYTHON) -B capi-tests/tensorflow/beside.py $(LIBRARY); \
	else echo "$(PYTHON) has no TensorFlow, so the library was not run beside it."; test -z "$$NEED_TENSORFLOW"; fi

# These replace or measure malloc, look at the process itself, lose memory on purpose, or would take minutes.
NOT_UNDER_VALGRIND := allocation cores file_plugins fork guest large_graphs limits memory_budget nulls out_of_memory \
  save_interrupted signatures steady_memory stress tape_deep tape_memory tstring unload
.PHONY: test-valgrind
$(OUT)/capi-tests/valgrind/canary: private SYSTEM_LIBS += -Wl,-rpath,'$$ORIGIN/../../lib'
test-valgrind: $(OUT)/capi-tests/valgrind/canary \
  $(if $(ONLY),$(ONLY:%=$(OUT)/capi-tests/%),$(filter-out $(NOT_UNDER_VALGRIND:%=$(OUT)/capi-tests/%),$(C_TESTS)))
	@capi-tests/valgrind/run $^

.PHONY: test-cluster
CLUSTER_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard \
  $(if $(ONLY),$(patsubst %,capi-tests/cluster/%.c,serve $(ONLY)),capi-tests/cluster/*.c)))
$(CLUSTER_TESTS): $(wildcard capi-tests/cluster/*.h)
$(CLUSTER_TESTS): private SYSTEM_LIBS += -Wl,-rpath,'$$ORIGIN/../../lib'
test-cluster: $(CLUSTER_TESTS)
	@PYTHON="$(PYTHON)" capi-tests/cluster/run $(OUT) $(ONLY)

# Each example checks its own answers.
HAS_GO := $(shell command -v go)
test-examples: test-guide-examples test-plugin-examples $(addprefix $(OUT)/c-examples/,data_parallel eager fine_tune line_fit tape_train $(if $(HAS_GO),go-digits))
	$(OUT)/c-examples/data_parallel c-examples/digits.txt
	$(OUT)/c-examples/eager
	$(OUT)/c-examples/fine_tune c-examples/digits-model c-examples/digits.txt $(OUT)/mirrored-digits-model
	$(OUT)/c-examples/line_fit
	$(OUT)/c-examples/tape_train c-examples/digits.txt
ifneq ($(HAS_GO),)
	$(OUT)/c-examples/go-digits c-examples/digits-model c-examples/digits.txt
else
	@echo "Go is not installed, so the Go example was not run."
endif

# The code that the docs show.
.PHONY: test-guide-examples
$(OUT)/capi-tests/docs/fragments.linked.so: private WARNINGS += -Wno-unused-parameter
test-guide-examples: $(addprefix $(OUT)/c-examples/,classify quickstart startup rust-digits) $(OUT)/capi-tests/docs/fragments.linked.so
	$(OUT)/c-examples/quickstart c-examples/digits-model | grep -E 'probability (0\.9|1\.0)'
	$(OUT)/c-examples/startup c-examples/digits-model
	$(OUT)/c-examples/classify c-examples/digits-model c-examples/digits.txt
	$(OUT)/c-examples/rust-digits c-examples/digits-model c-examples/digits.txt
ifneq ($(shell command -v node),)
	node --check c-examples/node/digits.js
else
	@echo "Node is not installed, so its example was not checked."
endif

test-plugin-examples: $(PLUGIN_EXAMPLES:%=$(OUT)/%/host) $(EXAMPLE_PLUGINS)
	@c-examples/plugins/run $(OUT)/c-examples/plugins $(notdir $(PLUGIN_EXAMPLES))

compare-plugins: $(LIBRARY)
	@c-examples/plugins/compare $(OUT)/lib "$(REFERENCE)" $(REFERENCE_HEADERS)

# The plugin for s3:// and gs:// is a workspace of its own. STORE_ENV is added to Cargo's environment for it.
.PHONY: object-store test-object-store
STORE_PLUGIN := $(OUT)/lib/libmillrace_object_store.so
STORE_FLAGS := --locked $(PROFILE_FLAGS) --manifest-path src/object_store/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
STORE_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard capi-tests/object_store/*.c))
WITH_S3_SERVER := LD_LIBRARY_PATH=$(OUT)/lib OBJECT_STORE_PLUGIN=$(STORE_PLUGIN) capi-tests/object_store/with_server.py
export WEED ?= $(shell command -v weed)

ifeq ($(OBJECT_STORE),yes)
all: object-store
endif

object-store:
	$(STORE_ENV) $(CARGO) build $(STORE_FLAGS)
	install -C -D $(OUT)/$(notdir $(STORE_PLUGIN)) $(STORE_PLUGIN)

$(STORE_TESTS): capi-tests/object_store/store.h

test-object-store: object-store $(STORE_TESTS) $(OUT)/capi-tests/file_systems
	no_proxy=127.0.0.1 NO_PROXY=127.0.0.1 $(STORE_ENV) $(CARGO) test $(STORE_FLAGS)
ifneq ($(WEED),)
	$(WITH_S3_SERVER) sh -c '$(OUT)/capi-tests/file_systems s3://models/suite $(STORE_PLUGIN) --object-store && \
	  capi-tests/run $(sort $(STORE_TESTS))'
else
	@echo "SeaweedFS (weed) is not installed, so the tests with an S3 server were skipped."
endif

# Generates the headers in a temporary folder, "$$new", for the command that follows.
HEADER_PASS ?= check --lib --features headers
WITH_NEW_HEADERS = new=$$(mktemp -d) && trap 'rm -rf "$$new"' EXIT && \
  MILLRACE_HEADER_DIR=$$new $(CARGO) $(HEADER_PASS) &&

headers:
	$(WITH_NEW_HEADERS) cp -R "$$new/." include

check-headers:
	$(WITH_NEW_HEADERS) for header in $$(cd "$$new" && find . -name '*.h'); do \
	  diff -u include/$$header "$$new/$$header" || { echo "Stale header: run 'make headers'."; exit 1; }; done
	for header in $(HEADERS); do \
	  echo 'int main(void);' | $(CC) -std=c99 $(WARNINGS) -fsyntax-only -Iinclude -include $$header -xc - && \
	  echo 'int main(void);' | $(CXX) -std=c++17 $(WARNINGS) -fsyntax-only -Iinclude -include $$header -xc++ - || exit 1; done

op-table:
	MILLRACE_WRITE_OP_TABLE=1 $(CARGO) test --workspace --test op_table

clean:
	$(CARGO) clean

include src/packaging/rules.mk
