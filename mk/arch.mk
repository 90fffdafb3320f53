# ARCH is Debian's name for a processor. For another than the host's, everything goes under build/ARCH, and is
# built against a sysroot of Debian's packages.
HOST_ARCH := $(subst x86_64,amd64,$(subst aarch64,arm64,$(shell uname -m)))
ARCH = $(HOST_ARCH)
TRIPLET = $(TRIPLET_$(ARCH))
TRIPLET_amd64 = x86_64-linux-gnu
TRIPLET_arm64 = aarch64-linux-gnu
$(if $(TRIPLET),,$(error ARCH must be amd64 or arm64, not $(ARCH)))

ifeq ($(ARCH),$(HOST_ARCH))
BUILD ?= build
PKG_CONFIG ?= pkg-config
else
BUILD ?= build/$(ARCH)
CROSS = $(TRIPLET)-
SYSROOT = $(abspath $(BUILD))/sysroot
CC = $(CROSS)gcc --sysroot=$(SYSROOT)
AR = $(CROSS)ar
PKG_CONFIG = PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig pkg-config

# `make test-unit` runs under qemu-user, where ASan does not.
EMULATOR = qemu-$(firstword $(subst -, ,$(TRIPLET))) -L $(SYSROOT)
SANITIZERS = undefined -static-libubsan

.PHONY: sysroot emulator
all: sysroot
test-unit: sysroot emulator
emulator:
	@scripts/need matrix-$(ARCH)
sysroot:
	@scripts/need cross-$(ARCH)
	@mkdir -p $(BUILD)
	@root=$$(scripts/unpack $(ARCH) $$(sed 's/#.*//' packaging/needs/build | grep -o '[^ ]*-dev\b') check) && \
		ln -sfn "$$root" $(SYSROOT)
endif
