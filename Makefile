# make             build/router
# make explorer    build/router with the query editor, which takes Node.js; later builds keep it
# make demo        the router in front of a Perl and a Ruby subgraph; ONCE=1 exits after the first answer
# make install     under PREFIX (/usr/local) and DESTDIR; also `make uninstall` and `make deb`
# make test        unit, fuzz-seed and end-to-end tests, also under the sanitizers
# make test-arm    the core's unit tests, cross-compiled for 64-bit ARM and run under qemu
# make lint        every linter; `make format` formats the C, `make analyze` runs clang's static analyzer
# make unit, e2e   one kind of test in one FLAVOR
# make fuzz, bench, soak, differential
#
# ONLY=word keeps the tests whose path contains the word. docs/testing.md has the rest.

FLAVOR ?= release
FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-builtin-rules -j$(JOBS)
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
.PHONY: all explorer install uninstall deb demo test test-arm unit e2e differential fuzz bench soak lint format analyze clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(if $(filter release,$(FLAVOR)),build/router,build/$(FLAVOR)/router)

clean:
	rm -rf build

# ---- Sources

FOLDERS := base schema planner composer executor net router
FILES := $(sort $(shell find $(wildcard $(FOLDERS) tests configs .ci) -name node_modules -prune -o -type f -print))
C_FILES := $(filter %.c %.h,$(FILES))
SOURCES := $(filter-out tests/% router/main.c planner/training/%,$(filter %.c,$(FILES)))
UNIT_TESTS := $(basename $(filter tests/unit/%_test.c,$(FILES)))
FUZZERS := $(basename $(filter tests/fuzz/%_fuzz.c,$(FILES)))
BENCHES := $(basename $(filter tests/bench/%_bench.c,$(FILES)))
GATEWAYS := tests/bench/gateways
SUPPORT := $(filter tests/unit/%.c tests/fuzz/%.c tests/bench/%.c,$(FILES))
SUPPORT := $(filter-out %_test.c %_fuzz.c %_bench.c $(GATEWAYS)/%,$(SUPPORT))
CORE := $(foreach folder,base schema planner composer executor,$(folder)/% tests/unit/$(folder)/%)
E2E_TESTS := $(filter tests/%.test.js,$(FILES))
# Only these run enough JavaScript to win back the time that V8's optimizer takes.
BUSY_TESTS := tests/differential/% tests/soak/% $(foreach name,crowds explorer literals model overload plans transport-chaos,%/$(name).test.js)

only = $(foreach path,$(1),$(if $(findstring $(or $(ONLY),/),$(path)),$(path)))

# ---- Set-up: each stamp says that one group of tests/tools/packages.txt is installed.

build/setup/%: tests/tools/packages.txt
	@tests/tools/setup.sh $*
	@mkdir -p $(@D) && touch $@

NPM_CI := npm ci --ignore-scripts --no-audit --no-fund
NODE_MODULES := tests/node_modules/.package-lock.json
$(NODE_MODULES): tests/package-lock.json | build/setup/test
	cd tests && $(NPM_CI)

# ---- Building: each flavor has its own flags, and its own directory under build/.

FLAVORS := release sanitize thread fuzz
# These build only the folders that need no I/O, for the other paths of base/simd.h.
CORE_FLAVORS := arm portable
PACKAGES := libcurl libnghttp2 openssl jansson yaml-0.1 libpcre2-8 zlib libisal libzstd libbrotlidec
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm $(LDLIBS)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
COMMON := -std=c11 -D_GNU_SOURCE -pthread -I. $(WARNINGS)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
# These compile a third faster than -O1 -g, and reports still have lines. For a debugger, add CFLAGS=-g.
QUICK := -Og -g1
SANITIZERS := $(QUICK) -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all \
	-DMEMORY_FAULT_INJECTION

if_accepted = $(shell $(CC) -Werror $(1) -S -o /dev/null -x c /dev/null 2>/dev/null && echo $(1))
# On x86, gcc would zero and copy structs with string instructions, which take longer to start than libc to end.
TUNING := -fno-plt $(call if_accepted,-mstringop-strategy=libcall)

COMPILE_release = $(CC) $(COMMON) -O2 -g $(TUNING) $(HARDENING) $(CFLAGS)
COMPILE_sanitize = $(CC) $(COMMON) $(SANITIZERS) $(CFLAGS)
COMPILE_thread = $(CC) $(COMMON) $(QUICK) -fsanitize=thread $(CFLAGS)
COMPILE_fuzz = $(FUZZ_CC) $(COMMON) $(SANITIZERS) -O1 -fsanitize=fuzzer-no-link $(CFLAGS)
COMPILE_portable = $(CC) $(COMMON) -O1 -DSIMD_PORTABLE $(CFLAGS)
ARM_ROOT := build/tools/arm64
COMPILE_arm = aarch64-linux-gnu-gcc $(COMMON) -O2 $(HARDENING) \
	$(addprefix -idirafter $(ARM_ROOT)/usr/include,/ /aarch64-linux-gnu) $(CFLAGS)
# It changes no object, so it is not among the flags that cause a rebuild.
STRICT_release := $(if $(WERROR),-Werror)
LINK = -pie -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)

# Checking the symbols of the system's own libraries would be half the time that a test takes to link.
LINK_TEST := -Wl,--allow-shlib-undefined

# libFuzzer brings its own main; the other flavors replay a target's seeds.
FUZZ_MAIN = $(if $(filter fuzz,$(1)),,build/$(1)/obj/tests/tools/replay.o)
FUZZ_LINK_fuzz := -fsanitize=fuzzer

# A file that changes when its text does, so that new flags and removed sources cause a rebuild.
remember = @mkdir -p $(@D); echo '$(subst ','\'',$(1))' > $@.$$$$; cmp -s $@.$$$$ $@ && rm $@.$$$$ || mv $@.$$$$ $@

build/sources: FORCE
	$(call remember,$(SOURCES) $(SUPPORT))

# Compiling an operation is many short calls between these folders' files, so the binary has them optimized as one.
WHOLE_release := base/%.c schema/%.c planner/%.c
WHOLE_FLAGS := $(call if_accepted,-fno-tree-vectorize --param=max-inline-insns-auto=40 --param=early-inlining-insns=14)
objects = $(foreach source,$(2),build/$(1)/obj/$(source:.c=$(if $(filter $(WHOLE_$(1)),$(source)),.lto).o))

# gcc also lays them out by a profile of typical operations. PGO=0 does without, as a cross-compiler must.
PGO ?= $(if $(call if_accepted,-fprofile-partial-training -dumpbase-ext .c),1,0)
TRAINED := $(if $(filter 1,$(PGO)),$(filter schema/% planner/%,$(SOURCES)))
# Both compilations of a source take the name of its counts from this.
COUNTS = -dumpbase build/release/obj/$*.train.c -dumpbase-ext .c

# An object that counts has the absolute path of its counts in it, so a tree that has moved must make it again.
build/release/pgo-choice: FORCE
	$(call remember,$(PGO)$(if $(TRAINED), $(CURDIR)))

build/release/obj/%.lto.o: %.c build/release/flags build/release/pgo-choice
	@mkdir -p $(@D)
	@echo "  CC    $@"
	@$(COMPILE_release) $(STRICT_release) -flto $(WHOLE_FLAGS) $(USE_PROFILE) -MMD -MP -c -o $@ $<

$(TRAINED:%.c=build/release/obj/%.lto.o): build/release/profile
$(TRAINED:%.c=build/release/obj/%.lto.o): private USE_PROFILE = -fbranch-probabilities -fprofile-partial-training $(COUNTS)

build/release/obj/%.train.o: %.c build/release/flags build/release/pgo-choice
	@mkdir -p $(@D)
	@$(COMPILE_release) -g0 $(WHOLE_FLAGS) -fprofile-arcs $(COUNTS) -MMD -MP -c -o $@ $<

build/release/profile: planner/training/supergraph.graphql planner/training/operations.graphql $(TRAINED:%.c=build/release/obj/%.train.o) \
		$(patsubst %.c,build/release/obj/%.o,planner/training/train.c $(filter base/%,$(SOURCES))) build/sources
	@echo "  TRAIN $@"
	@$(COMPILE_release) $(LINK) -fprofile-arcs -o build/release/train $(filter %.o,$^) $(LIBS)
	@rm -f $(TRAINED:%.c=build/release/obj/%.train.gcda)
	@build/release/train $(filter %.graphql,$^) && touch $@

define flavor_rules
build/$(1)/flags: FORCE | build/setup/build $(if $(filter fuzz,$(1)),build/setup/fuzz)
	$$(call remember,$$(COMPILE_$(1)) $$(LINK) $$(LDLIBS))

build/$(1)/obj/%.o: %.c build/$(1)/flags
	@mkdir -p $$(@D)
	@echo "  CC    $$@"
	@$$(COMPILE_$(1)) $$(STRICT_$(1)) -MMD -MP -c -o $$@ $$<

$(patsubst %.c,build/$(1)/obj/%.o,$(filter tests/%.c,$(FILES))): | build/setup/test

build/$(1)/librouter.a: $(SOURCES:%.c=build/$(1)/obj/%.o)
build/$(1)/libsupport.a: $(SUPPORT:%.c=build/$(1)/obj/%.o)
build/$(1)/librouter.a build/$(1)/libsupport.a: build/sources
	@rm -f $$@
	@$$(AR) qcs $$@ $$(filter %.o,$$^)

# From the objects, since an archive can hide a name that is defined twice.
build/$(1)/router: $(call objects,$(1),router/main.c $(SOURCES)) build/sources
	@echo "  LINK  $$@"
	@$$(COMPILE_$(1)) $$(LINK) $(if $(WHOLE_$(1)),-flto=auto) -o $$@ $$(filter %.o,$$^) $$(LIBS)

$(FUZZERS:%=build/$(1)/%): $(call FUZZ_MAIN,$(1))
$(addprefix build/$(1)/,$(UNIT_TESTS) $(FUZZERS) $(BENCHES)): build/$(1)/%: build/$(1)/obj/%.o \
		build/$(1)/libsupport.a build/$(1)/librouter.a
	@mkdir -p $$(@D)
	@$$(COMPILE_$(1)) $$(LINK) $(LINK_TEST) $$(FUZZ_LINK_$(1)) -o $$@ $$^ $$(LIBS) -lcmocka

$(UNIT_TESTS:%=build/$(1)/%.log): %.log: % FORCE
	@tests/tools/run-test.sh $$@ $$<

$(FUZZERS:%=build/$(1)/%.log): build/$(1)/tests/fuzz/%_fuzz.log: build/$(1)/tests/fuzz/%_fuzz FORCE
	@tests/tools/run-test.sh $$@ $$< tests/fuzz/seeds/$$*

$(E2E_TESTS:%=build/$(1)/%.log): build/$(1)/%.log: % build/$(1)/router FORCE | $(NODE_MODULES) build/setup/demo
	@ROUTER=build/$(1)/router tests/tools/run-test.sh $$@ node $$(if $$(filter $(BUSY_TESTS),$$<),,--no-opt) $$<
endef
$(foreach flavor,$(FLAVORS),$(eval $(call flavor_rules,$(flavor))))

LIBS_portable := -lcmocka -lcrypto -ljansson
LIBS_arm := $(addprefix $(ARM_ROOT)/usr/lib/aarch64-linux-gnu/lib,cmocka.so.0 crypto.so.3 jansson.so.4)
RUN_arm := qemu-aarch64 -L $(ARM_ROOT)

define core_flavor_rules
build/$(1)/flags: FORCE | build/setup/$(if $(filter arm,$(1)),arm,test)
	$$(call remember,$$(COMPILE_$(1)))

build/$(1)/obj/%.o: %.c build/$(1)/flags
	@mkdir -p $$(@D)
	@echo "  CC    $$@"
	@$$(COMPILE_$(1)) -MMD -MP -c -o $$@ $$<

build/$(1)/libcore.a: $(patsubst %.c,build/$(1)/obj/%.o,$(filter $(CORE) net/http/parser.c net/http/headers.c,$(SOURCES) $(SUPPORT))) build/sources
	@rm -f $$@
	@$$(AR) qcs $$@ $$(filter %.o,$$^)

$(addprefix build/$(1)/,$(UNIT_TESTS) $(BENCHES)): build/$(1)/%: build/$(1)/obj/%.o build/$(1)/libcore.a
	@mkdir -p $$(@D)
	@$$(COMPILE_$(1)) -o $$@ $$^ $(LIBS_$(1)) -lm

$(UNIT_TESTS:%=build/$(1)/%.log): %.log: % FORCE
	@tests/tools/run-test.sh $$@ $(RUN_$(1)) $$<
endef
$(foreach flavor,$(CORE_FLAVORS),$(eval $(call core_flavor_rules,$(flavor))))

build/router: build/release/router
	@ln -f $< $@

# ---- The explorer: the release build embeds its bundle if a goal needs it, or if it has been built before.

PAGE := router/features/explorer/page
BROWSER_TEST := tests/e2e/explorer/explorer.test.js
EXPLORER_GOALS := explorer demo deb $(if $(call only,$(BROWSER_TEST)),test $(if $(filter release,$(FLAVOR)),e2e))
EXPLORER ?= $(if $(filter $(EXPLORER_GOALS),$(MAKECMDGOALS))$(wildcard build/explorer/script.js.gz),1,0)

explorer: build/router

$(PAGE)/node_modules/.package-lock.json: $(PAGE)/package-lock.json | build/setup/explorer
	cd $(PAGE) && $(NPM_CI)

build/explorer/script.js.gz: $(filter $(PAGE)/%,$(FILES)) $(PAGE)/node_modules/.package-lock.json
	@echo "  PACK  $(@D)"
	@node $(PAGE)/build.js $(@D)

build/release/explorer-choice: FORCE
	$(call remember,$(EXPLORER))

build/release/obj/router/features/explorer/explorer.o: build/release/explorer-choice
ifeq ($(EXPLORER),1)
build/release/obj/router/features/explorer/explorer.o: build/explorer/script.js.gz
build/release/obj/router/features/explorer/explorer.o: private COMMON += -DEXPLORER_BUNDLE='"build/explorer"'
endif
build/release/$(BROWSER_TEST).log: | build/setup/browser

demo: build/router | build/setup/demo
	@configs/demo/run.sh $(if $(filter-out 0,$(ONCE)),--once)

# ---- Shipping: make hands PREFIX and DESTDIR to the scripts in the environment.

install: build/release/router
	@configs/package/install.sh

uninstall:
	@configs/package/install.sh --remove

deb: build/release/router | build/setup/deb
	@configs/package/deb.sh

build/release/tests/e2e/shipping/install.test.js.log: | build/setup/deb build/setup/manual
build/release/tests/e2e/shipping/helm.test.js.log: | build/tools/helm/bin/helm
build/tools/helm/bin/helm:
	@tests/tools/setup.sh helm

# ---- Tests: each writes a log, so that all of them run whatever fails, and the summary gives the verdict.

logs = $(foreach flavor,$(1),$(patsubst %,build/$(flavor)/%.log,$(call only,$(2))))
RELEASE_ONLY := $(BROWSER_TEST) tests/e2e/shipping/hardening.test.js tests/e2e/shipping/setup.test.js
RELEASE_ONLY += $(foreach name,install kubernetes helm dashboard shapes footprint warm removal,$(filter %/$(name).test.js,$(E2E_TESTS)))
build/release/tests/e2e/executor/shapes.test.js.log: build/release/tests/bench/executor_bench
build/release/tests/e2e/core/warm.test.js.log: build/release/call_counter.so
build/release/tests/e2e/core/removal.test.js.log: build/release/librouter.a
build/release/call_counter.so: tests/tools/call_counter.c build/release/flags
	@$(COMPILE_release) -fPIC -shared -o $@ $<
e2e_logs = $(call logs,$(1),$(filter-out $(if $(filter-out release,$(1)),$(RELEASE_ONLY)),$(2)))
THREADED_TESTS := $(shell grep -lw workers $(E2E_TESTS) /dev/null) $(filter tests/e2e/subgraph/transport%,$(E2E_TESTS))

test: $(call logs,sanitize release,$(UNIT_TESTS)) $(call logs,sanitize,$(FUZZERS))
test: $(foreach flavor,release sanitize,$(call e2e_logs,$(flavor),$(E2E_TESTS)))
test: $(call e2e_logs,thread,$(THREADED_TESTS))
test: $(call logs,portable,$(filter $(CORE),$(UNIT_TESTS)))
test-arm: $(call logs,arm,$(filter $(CORE),$(UNIT_TESTS)))
unit: $(call logs,$(FLAVOR),$(UNIT_TESTS) $(FUZZERS))
e2e: $(call e2e_logs,$(FLAVOR),$(E2E_TESTS))
test test-arm unit e2e:
	@tests/tools/summary.sh $^

differential: build/$(FLAVOR)/router | $(NODE_MODULES)
	ROUTER=$< node tests/differential/main.js $(ARGS)

soak: build/$(FLAVOR)/router | $(NODE_MODULES)
	ROUTER=$< node tests/soak/main.js $(ARGS)

fuzz: $(addprefix build/fuzz/,$(call only,$(FUZZERS)))
	@tests/tools/fuzz.sh $(FUZZ_SECONDS) $^

# One at a time, after all building is done.
bench: $(addprefix build/release/,$(call only,$(BENCHES))) $(call only,$(filter tests/bench/%.bench.js,$(FILES))) \
		| build/router build/bench/cputime $(NODE_MODULES) build/setup/demo build/setup/bench
	@set -e; for bench in $^; do echo "== $$bench"; case $$bench in *.js) node $$bench $(ARGS);; *) $$bench;; esac; done

bench: | $(if $(call only,tests/bench/tls.bench.js),build/bench/cputime)

GATEWAY_PROGRAMS := $(addprefix build/bench/,cputime load replay limit)
bench: | $(if $(call only,$(GATEWAYS).bench.js tests/bench/backlog.bench.js),$(GATEWAY_PROGRAMS) $(GATEWAYS)/node_modules/.package-lock.json \
	$(addprefix build/release/tests/bench/,executor_bench planner_bench))

native = $(patsubst %,build/release/obj/$(GATEWAYS)/native/%.o,$(1))
build/bench/cputime: $(call native,cputime)
build/bench/load: $(call native,load samples template http net util)
build/bench/replay: $(call native,replay memo template http net util)
# Callgrind cannot run AVX-512.
build/release/obj/$(GATEWAYS)/limit/%.o: private TUNING += $(call if_accepted,-march=native -mno-avx512f)
build/bench/limit: $(patsubst %.c,build/release/obj/%.o,$(filter $(GATEWAYS)/limit/%.c base/%.c net/pacer.c,$(FILES))) \
	$(call native,http net util)
$(GATEWAY_PROGRAMS):
	@mkdir -p $(@D)
	@$(COMPILE_release) $(LINK) -o $@ $^ $(LIBS)

$(GATEWAYS)/node_modules/.package-lock.json: $(GATEWAYS)/package-lock.json | build/setup/test
	cd $(GATEWAYS) && $(NPM_CI)

# ---- Linting

LINTERS := format includes javascript ruby perl shell
.PHONY: $(LINTERS:%=lint-%)
LINTED := $(call only,$(filter %.c,$(FILES)))
TIDY_FLAGS := $(COMMON) -DMEMORY_FAULT_INJECTION

lint: $(LINTERS:%=lint-%) build/lint/$(ONLY).tidy
	@echo "lint: clean"

$(LINTERS:%=lint-%) format: | build/setup/lint

# Only the optimizer finds some of the compiler's warnings. WERROR=1 makes those errors in the release build.
build/lint/%.ok: % .clang-tidy Makefile | build/setup/lint build/setup/test
	@mkdir -p $(@D)
	@$(CC) $(TIDY_FLAGS) -Werror -MMD -MP -MT $@ -MF $@.d -fsyntax-only $<
	@touch $@

# clang-tidy takes as long to start as to check a file, so each run gets many of the files that have changed.
build/lint/$(ONLY).tidy: $(LINTED:%=build/lint/%.ok) FORCE
	@echo $(patsubst build/lint/%.ok,%,$(filter %.ok,$?)) | \
		xargs -r -n 32 -P $(JOBS) sh -c 'clang-tidy --quiet "$$@" -- $(TIDY_FLAGS) -fno-caret-diagnostics' sh
	@mkdir -p $(@D) && touch $@

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-includes: | build/setup/test
	@node tests/tools/includes.js $(C_FILES)

lint-javascript: | $(NODE_MODULES)
	@tests/node_modules/.bin/eslint --config tests/eslint.config.js --max-warnings 0 tests $(PAGE)

lint-ruby:
	@rubocop --config tests/tools/rubocop.yml --format quiet $(filter %.rb %.ru,$(FILES))

lint-perl:
	@perlcritic --profile tests/tools/perlcriticrc --quiet $(filter %.pm %.pl %.psgi,$(FILES)) </dev/null

lint-shell:
	@shellcheck .ci/run $(filter %.sh,$(FILES))

format:
	@clang-format -i $(C_FILES)

analyze: $(addprefix analyze/,$(call only,$(SOURCES)))
analyze/%: FORCE | build/setup/build build/setup/lint
	@clang-tidy --quiet --checks='-*,clang-analyzer-*,-clang-analyzer-security.insecureAPI.Deprecated*' $* -- $(TIDY_FLAGS) -fno-caret-diagnostics

-include $(shell find build -name '*.d' -type f 2>/dev/null)
