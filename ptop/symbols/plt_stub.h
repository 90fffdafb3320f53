/* The one part of the symbolizer that depends on the processor. */
#pragma once

#include "ptop/symbols/elf_file.h"

/* The address of the pointer through which the stub at `address`, in `section`, jumps. Or 0. */
uint64_t plt_stub_slot(struct elf_file *file, const Elf64_Shdr *section, uint64_t address);
