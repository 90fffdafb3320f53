# Pyroscope's own Node.js client, which the tests of ingest run. It comes with its native part built.
NODE_CLIENT = tests/fixtures/pyroscope_node

$(BUILD)/pyroscope_node/node_modules/.package-lock.json: $(NODE_CLIENT)/package.json $(NODE_CLIENT)/package-lock.json
	$(call say,NPM)
	$(Q)command -v npm >/dev/null || scripts/need node
	$(Q)cp $^ $(BUILD)/pyroscope_node
	$(Q)cd $(BUILD)/pyroscope_node && npm ci --silent --ignore-scripts --no-audit --no-fund

test-system: $(BUILD)/pyroscope_node/node_modules/.package-lock.json

# The load for bench_store.py.
$(BUILD)/store_load: $(call objects,$(wildcard tests/fixtures/store_load/*.c)) $(BUILD)/common.a
	$(call say,LINK)
	$(Q)$(LINK) $(CFLAGS) -o $@ $^ $(WITNESS_LIBS)

.PHONY: store-load
store-load: test-needs
	@$(AGAIN) $(BUILD)/store_load

bench: store-load
