/* The stubs through which a module calls other modules. They have no symbols of their own. */
#pragma once

#include "ptop/symbols/elf_file.h"
#include "ptop/symbols/lookup.h"

/* Settles the sites in stubs, naming each for the function that it calls. */
void plt_symbolize(struct elf_file *file, struct lookup *lookup);
