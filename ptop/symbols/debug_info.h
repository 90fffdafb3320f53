/* Files, lines and inlined functions from DWARF. Only the units that cover a site are read, each once. */
#pragma once

#include "ptop/symbols/debug_sections.h"

void debug_info_symbolize(struct debug_sections *sections);
