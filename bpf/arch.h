/* All that the probes know about the processor, besides arch_types.h. Each file defines the same names. */
#pragma once

#include <asm/unistd.h>

#include "bpf/kernel.h"
#include "bpf/record.h"

#define ARCH_SYSCALLS_MAX 512

#if defined(__TARGET_ARCH_x86)
#include "bpf/arch_x86.h"
#else
#include "bpf/arch_arm64.h"
#endif
