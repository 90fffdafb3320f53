SANITIZERS ?= address,undefined
SANITIZE = -O1 -g -fsanitize=$(SANITIZERS) -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_PROGRAMS = $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT = $(filter-out %_test.c,$(wildcard tests/unit/*.c))
sanitized = $(patsubst %.c,$(BUILD)/sanitized/%.o,$(1))
# Most system tests spend their time waiting.
TEST_JOBS ?= $(shell echo $$((2 * $$(nproc))))
# PYTEST_ARGS picks system tests, as in: make test-system PYTEST_ARGS='-k allowlist'
PYTEST = env $(TEST_ENV) $(PYTHON) -m pytest -q
TEST_ENV = WITNESS_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 CI=$(CI) GO_NEWEST=$(shell command -v $(GO_NEWEST))

# Go's tables and runtime change between releases, so tests also run on a recent one when it can be had.
GO_NEWEST_PREFIX = $(HOME)/.cache/witness/go
GO_NEWEST ?= $(GO_NEWEST_PREFIX)/bin/go

.PHONY: test test-unit test-system unit-programs test-needs
test: test-unit test-system

test-needs: $(if $(shell command -v micromamba),$(GO_NEWEST))
	@scripts/need build test

$(GO_NEWEST_PREFIX)/bin/go:
	micromamba create -y -q -p $(GO_NEWEST_PREFIX) -c conda-forge go-nocgo=1.26

unit-programs: $(UNIT_PROGRAMS)

test-unit: test-needs
	@$(AGAIN) unit-programs
	@status=0; for program in $(UNIT_PROGRAMS); do env $(TEST_ENV) $(EMULATOR) $$program || status=1; done; exit $$status

test-system: test-needs
	@$(AGAIN) programs
ifdef PYTEST_ARGS
	$(AS_ROOT) $(PYTEST) tests/system $(PYTEST_ARGS)
else
	$(AS_ROOT) $(PYTEST) --numprocesses $(TEST_JOBS) --dist loadfile -m 'not alone' tests/system
	$(AS_ROOT) $(PYTEST) -m alone tests/system
endif

$(BUILD)/sanitized/%.o: %.c | $(GENERATED_HEADERS)
	$(call say,CC)
	$(Q)$(COMPILE) $(SANITIZE) -c -o $@ $<

$(BUILD)/sanitized/all.a: $(call sanitized,$(filter-out %/main.c,$(COMMON_SOURCES) $(WITNESS_SOURCES) $(PTOP_SOURCES)) $(UNIT_SUPPORT))
	$(call say,AR)
	$(Q)rm -f $@; $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/all.a
	$(call say,LINK)
	$(Q)$(LINK) $(SANITIZE) -o $@ $^ $(WITNESS_LIBS) $(PTOP_LIBS) $(shell $(PKG_CONFIG) --libs check)
