CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
CLANG ?= clang
BPFTOOL ?= $(shell PATH=$$PATH:/usr/sbin command -v bpftool)

COMMON_PACKAGES = jansson libprotobuf-c libdeflate
WITNESS_PACKAGES = $(COMMON_PACKAGES) libcurl openssl sqlite3 libpcre2-8 libsodium nettle libmicrohttpd gnutls libzstd
PTOP_PACKAGES = $(COMMON_PACKAGES) libbpf libdw libelf libcap libseccomp liblzma libzstd
WITNESS_LIBS = $(shell $(PKG_CONFIG) --libs $(WITNESS_PACKAGES)) -lwslay -lm
PTOP_LIBS = $(shell $(PKG_CONFIG) --libs $(PTOP_PACKAGES)) -liberty -lm

GENERATED = $(BUILD)/generated
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-truncation -Wmissing-prototypes \
	-Wno-missing-field-initializers $(if $(CI),-Werror)
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DWITNESS_VERSION='"$(VERSION)"' -I. -isystem $(GENERATED) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -fstack-protector-strong -fstack-clash-protection -fPIE -MD -MP
LINK = $(CC) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)

SCHEMAS = $(wildcard common/*.proto witness/formats/*.proto)
schema_sources = $(patsubst %.proto,$(GENERATED)/%.pb-c.c,$(filter $(1)/%,$(SCHEMAS)))
COMMON_SOURCES = $(wildcard common/*.c) $(call schema_sources,common)
WITNESS_SOURCES = $(wildcard witness/*.c witness/*/*.c witness/*/*/*.c) $(call schema_sources,witness)
PTOP_SOURCES = $(wildcard ptop/*.c ptop/*/*.c ptop/*/*/*.c)
BPF_SOURCES = $(wildcard bpf/*.bpf.c)
GENERATED_HEADERS = $(SCHEMAS:%.proto=$(GENERATED)/%.pb-c.h) $(BPF_SOURCES:%.bpf.c=$(GENERATED)/%.skel.h)

BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -D__TARGET_ARCH_$(ARCH:amd64=x86) -I. \
	$(SYSROOT:%=--sysroot=%) -idirafter $(SYSROOT)/usr/include/$(TRIPLET)

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))
say = @printf '  %-6s %s\n' $(1) $@; mkdir -p $(@D)
Q = $(if $(V),,@)

.PHONY: programs
programs: $(BUILD)/witness $(BUILD)/ptop

$(BUILD)/witness: $(call objects,$(WITNESS_SOURCES)) $(BUILD)/common.a
	$(call say,LINK)
	$(Q)$(LINK) $(CFLAGS) -o $@ $^ $(WITNESS_LIBS)

$(BUILD)/ptop: $(call objects,$(PTOP_SOURCES)) $(BUILD)/common.a
	$(call say,LINK)
	$(Q)$(LINK) $(CFLAGS) -o $@ $^ $(PTOP_LIBS)

$(BUILD)/common.a: $(call objects,$(COMMON_SOURCES))
	$(call say,AR)
	$(Q)rm -f $@; $(AR) rcs $@ $^

$(BUILD)/objects/%.o: %.c | $(GENERATED_HEADERS)
	$(call say,CC)
	$(Q)$(COMPILE) $(CFLAGS) -c -o $@ $<

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: %.proto
	$(call say,PROTO)
	$(Q)protoc-c --c_out=$(GENERATED) $<

$(GENERATED)/%.bpf.o: %.bpf.c $(wildcard bpf/*.h)
	$(call say,BPF)
	$(Q)$(CLANG) $(BPF_FLAGS) -Wall $(if $(CI),-Werror) -O2 -g -c -o $@.debug $<
	$(Q)$(BPFTOOL) gen object $@ $@.debug

$(GENERATED)/%.skel.h: $(GENERATED)/%.bpf.o
	$(call say,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name $(notdir $*)_bpf >$@

-include $(shell find $(BUILD)/objects $(BUILD)/sanitized -name '*.d' 2>/dev/null)
