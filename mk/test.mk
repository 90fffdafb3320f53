SANITIZE = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_PROGRAMS = $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT = $(filter-out %_test.c,$(wildcard tests/unit/*.c))
sanitized = $(patsubst %.c,$(BUILD)/sanitized/%.o,$(1))
# PYTEST_ARGS picks system tests, as in: make test-system PYTEST_ARGS='-k allowlist'
PYTEST = env WITNESS_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 CI=$(CI) $(PYTHON) -m pytest -q

.PHONY: test test-unit test-system unit-programs test-needs
test: test-unit test-system

test-needs:
	@scripts/need build test

unit-programs: $(UNIT_PROGRAMS)

test-unit: test-needs
	@$(AGAIN) unit-programs
	@status=0; for program in $(UNIT_PROGRAMS); do $$program || status=1; done; exit $$status

test-system: test-needs
	@$(AGAIN) programs
	$(AS_ROOT) $(PYTEST) tests/system $(PYTEST_ARGS)

$(BUILD)/sanitized/%.o: %.c | $(GENERATED_HEADERS)
	$(call say,CC)
	$(Q)$(COMPILE) $(SANITIZE) -c -o $@ $<

$(BUILD)/sanitized/all.a: $(call sanitized,$(filter-out %/main.c,$(COMMON_SOURCES) $(WITNESS_SOURCES) $(PTOP_SOURCES)) $(UNIT_SUPPORT))
	$(call say,AR)
	$(Q)rm -f $@; $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o $(BUILD)/sanitized/all.a
	$(call say,LINK)
	$(Q)$(LINK) $(SANITIZE) -o $@ $^ $(WITNESS_LIBS) $(PTOP_LIBS) $(shell pkg-config --libs check)
