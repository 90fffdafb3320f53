# `make test` runs each language runtime's default version. This runs every version that conda-forge has too.
RUNTIME_TESTS = $(shell grep -l '^from runtimes import' tests/system/test_*.py)

.PHONY: test-runtimes test-vm-runtimes
test-runtimes: test-needs
	@$(AGAIN) programs
	$(AS_ROOT) env RUNTIMES=all $(PYTEST) $(RUNTIME_TESTS) $(PYTEST_ARGS)

# Debian's interpreters in a guest of each processor.
test-vm-runtimes: vm-needs
	$(AS_ROOT) $(PYTEST) tests/vm/interpreters.py $(PYTEST_ARGS)
