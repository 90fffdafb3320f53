# BENCH picks some, as in: make bench BENCH='cpu formats'. CORPUS names a folder of outside profiles.
BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))

.PHONY: bench
bench: test-needs
	@scripts/need bench
	@$(AGAIN) programs
	@status=0; for name in $(BENCH); do \
		printf '\n== %s\n' $$name; \
		$(AS_ROOT) env $(TEST_ENV) PYTHONPATH=tests/system $(if $(CORPUS),CORPUS=$(CORPUS)) \
			$(PYTHON) -u tests/bench/bench_$$name.py || status=1; \
	done; exit $$status
