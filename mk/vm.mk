# The VM tier runs in Debian's own kernel. `make vm-run RUN='witness doctor'` runs one command there, as root.
.PHONY: test-vm vm-run vm-needs
vm-needs: test-needs
	@scripts/need vm
	@$(AGAIN) programs

test-vm: vm-needs
	$(AS_ROOT) $(PYTEST) tests/vm $(PYTEST_ARGS)

vm-run: export GUEST_COMMAND = $(value RUN)
vm-run: vm-needs
	@$(AS_ROOT) env $(TEST_ENV) PYTHONPATH=tests/system $(PYTHON) tests/vm/guest.py "$$GUEST_COMMAND"
