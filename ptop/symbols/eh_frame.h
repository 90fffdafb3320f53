/* Where functions start, from the unwind table, which survives stripping. */
#pragma once

#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/lookup.h"

/* Sets `function_start` for each unsettled site that an entry covers. */
void eh_frame_find_starts(struct elf_file *file, struct lookup *lookup);
