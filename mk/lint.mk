sources_named = $(shell find bpf common ptop witness tests demo -type f \( $(1) \) 2>/dev/null | sort)
C_FILES = $(call sources_named,-name '*.[ch]' -o -name '*.cc')
GO_FILES = $(call sources_named,-name '*.go')
SHELL_FILES = $(shell grep -rlE '^\#!/bin/(ba)?sh' .ci scripts tests demo packaging 2>/dev/null) packaging/completion/witness
TIDY_STAMPS = $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
# At its default depth the analyzer takes five times as long.
ANALYZER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=30000

.PHONY: lint tidy format
lint:
	@scripts/need build test lint
	@clang-format --dry-run --Werror $(C_FILES)
	@! gofmt -l $(GO_FILES) </dev/null | grep .
	shellcheck $(SHELL_FILES)
	$(PYTHON) -m flake8 tests
	@$(AGAIN) tidy

tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.ok: % .clang-tidy | $(GENERATED_HEADERS)
	$(call say,TIDY)
	$(Q)clang-tidy --quiet $< -- $(ANALYZER_FLAGS) $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(SOURCE_FLAGS)) 2>$@.log || { cat $@.log; false; }
	$(Q)$(CLANG) $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(SOURCE_FLAGS)) -MM -MP -MT $@ -MF $@.d $<
	$(Q)touch $@

format:
	@clang-format -i $(C_FILES)
	@gofmt -l $(GO_FILES) </dev/null | xargs -r gofmt -w

-include $(wildcard $(TIDY_STAMPS:%=%.d))
