# Each FLAVOR (release, sanitize, thread) has its own flags and its own directory under build/.
FLAVOR ?= release
BUILD := build/$(FLAVOR)

FOLDERS := base schema planner executor net router
PACKAGES := libcurl libnghttp2 openssl jansson yaml-0.1 libpcre2-8 zlib libzstd
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2

CFLAGS_release := -O2 -g
CFLAGS_sanitize := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all \
	-DMEMORY_FAULT_INJECTION
CFLAGS_thread := -O1 -g -fsanitize=thread
ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -pthread -I. $(WARNINGS) $(CFLAGS_$(FLAVOR)) $(CFLAGS)
LDLIBS = -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm

SOURCES := $(filter-out router/main.c,$(shell find $(wildcard $(FOLDERS)) -name '*.c'))
UNIT_SOURCES := $(shell find tests/unit -name '*_test.c')
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(shell find tests/unit -name '*.c'))
objects = $(1:%.c=$(BUILD)/obj/%.o)

.PHONY: all unit clean
.SECONDARY:

all: $(BUILD)/router
ifeq ($(FLAVOR),release)
	@ln -f $< build/router
endif

$(BUILD)/router: $(call objects,router/main.c) $(BUILD)/librouter.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/librouter.a: $(call objects,$(SOURCES))
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/libsupport.a: $(call objects,$(UNIT_SUPPORT))
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libsupport.a $(BUILD)/librouter.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

# ONLY=planner runs the tests whose path contains that word.
UNIT_TESTS := $(foreach test,$(UNIT_SOURCES:%.c=$(BUILD)/%),$(if $(findstring $(or $(ONLY),/),$(test)),$(test)))
unit: $(UNIT_TESTS)
	@set -e; for test in $^; do echo $$test; $$test; done

clean:
	rm -rf build

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
