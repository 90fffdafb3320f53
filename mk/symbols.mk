# The symbolizer as a command, for its tests and its benchmark.
SYMBOLIZE_SOURCES = tests/fixtures/symbols/symbolize.c $(wildcard ptop/symbols/*.c)

$(BUILD)/symbolize: $(call objects,$(SYMBOLIZE_SOURCES)) $(BUILD)/common.a
	$(call say,LINK)
	$(Q)$(LINK) $(CFLAGS) -o $@ $^ $(PTOP_LIBS)
