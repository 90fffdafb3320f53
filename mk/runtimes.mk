# `make test` runs each language runtime's default version. This runs every version that conda-forge has too.
RUNTIME_TESTS = $(shell grep -l '^from runtimes import' tests/system/test_*.py)

.PHONY: test-runtimes test-vm-runtimes
test-runtimes: test-needs
	@$(AGAIN) programs
	$(AS_ROOT) env RUNTIMES=all $(PYTEST) $(RUNTIME_TESTS) $(PYTEST_ARGS)

# Debian's interpreters in a guest of each processor.
test-vm-runtimes: vm-needs
	$(AS_ROOT) $(PYTEST) tests/vm/interpreters.py $(PYTEST_ARGS)

# These are built against an interpreter's own headers.
LAYOUT_CHECKS = $(BUILD)/tidy/tests/fixtures/runtimes
$(LAYOUT_CHECKS)/python_layout.c.ok: CPPFLAGS += $(patsubst -I%,-isystem %,$(shell /usr/bin/python3-config --includes))
$(LAYOUT_CHECKS)/php_layout.c.ok: CPPFLAGS += $(patsubst -I%,-isystem %,$(shell php-config --includes))
# Only the compiler that made Ruby's can read it.
$(LAYOUT_CHECKS)/ruby_layout.c.ok:
	@mkdir -p $(@D) && touch $@
