/* Names for code that is not Go, from each source in turn. */
#pragma once

#include "ptop/symbols/lookup.h"
#include "ptop/symbols/module.h"

void native_symbolize(const struct module *module, struct lookup *lookup);
