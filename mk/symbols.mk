# The symbolizer as a command, for its tests and its benchmark.
SYMBOL_FIXTURES = tests/fixtures/symbols

$(BUILD)/symbolize: $(call objects,$(SYMBOL_FIXTURES)/symbolize.c $(wildcard ptop/symbols/*.c)) $(BUILD)/common.a
	$(call say,LINK)
	$(Q)$(LINK) $(CFLAGS) -o $@ $^ $(PTOP_LIBS)

.PHONY: symbolize
symbolize: test-needs
	@$(AGAIN) $(BUILD)/symbolize

test-system bench: symbolize

# The files that symbolizer_test damages.
$(BUILD)/unit/symbolizer_test: | $(addprefix $(BUILD)/specimens/,gcc clang packed go)

$(BUILD)/specimens/gcc: $(SYMBOL_FIXTURES)/shapes.cc
	$(call say,CXX)
	$(Q)g++ -O2 -gdwarf-4 -o $@ $<

$(BUILD)/specimens/clang: $(SYMBOL_FIXTURES)/shapes.cc
	$(call say,CXX)
	$(Q)$(CLANG) --driver-mode=g++ -O2 -gdwarf-5 -fuse-ld=lld -o $@ $<

$(BUILD)/specimens/packed: $(BUILD)/specimens/gcc
	$(call say,PACK)
	$(Q)xz -0 <$< >$@.xz
	$(Q)objcopy --strip-all --keep-section='.debug_*' --compress-debug-sections --add-section .gnu_debugdata=$@.xz $< $@

$(BUILD)/specimens/go: $(SYMBOL_FIXTURES)/chain.go
	$(call say,GO)
	$(Q)go build -ldflags='-s -w' -o $@ $<
