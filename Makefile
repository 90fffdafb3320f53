# make            build/witness and build/ptop
# make ARCH=arm64 the same for another processor, under build/arm64
# make demo       captures two versions of a small service and names the function that regressed
# make test       every test; test-unit, test-system and test-vm run one tier
# make lint       formatting and static checks; `make format` mends the formatting
# make bench      speed and accuracy beside the peers
# make install    honours PREFIX and DESTDIR
# make deb        a Debian package; `make image` builds a container image

VERSION = 0.1.0
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
export PYTHONDONTWRITEBYTECODE = 1

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)
# Packages are installed first, and a second make then sees them.
AGAIN = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all:
	@scripts/need build
	@$(AGAIN) programs

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
