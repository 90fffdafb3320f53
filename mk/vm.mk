# The VM tier runs in Debian's own kernels. test-vm boots 6.1 briefly on each processor, and test-vm-matrix runs
# the system tests in every guest. `make vm-run RUN='witness doctor'` runs one command in one, as root.
OTHER_ARCH = $(filter-out $(HOST_ARCH),amd64 arm64)
FOR_OTHER_ARCH = $(AGAIN) ARCH=$(OTHER_ARCH) BUILD=$(BUILD)/$(OTHER_ARCH)
GUEST ?= $(HOST_ARCH) 6.1

.PHONY: test-vm test-vm-matrix vm-run vm-needs
vm-needs: test-needs
	@scripts/need vm cross-$(OTHER_ARCH)
	@$(AGAIN) programs
	@$(FOR_OTHER_ARCH)

test-vm: vm-needs
	$(AS_ROOT) $(PYTEST) tests/vm $(PYTEST_ARGS)

test-vm-matrix: TEST_ENV += GUEST_ARGS="$(GUEST_ARGS)"
test-vm-matrix: vm-needs
	@scripts/need matrix-$(OTHER_ARCH)
	$(AS_ROOT) $(PYTEST) -s tests/vm/system_matrix.py $(PYTEST_ARGS)

vm-run: export GUEST_COMMAND = $(value RUN)
vm-run: vm-needs
	@$(AS_ROOT) env $(TEST_ENV) PYTHONPATH=tests/system $(PYTHON) tests/vm/guest.py $(GUEST) "$$GUEST_COMMAND"
