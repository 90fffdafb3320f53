/* The name that a programmer knows a symbol by. */
#pragma once

#include "ptop/symbols/lookup.h"

/*
 * Demangles C++ and Rust, without parameter lists or hashes. Also drops what a compiler adds to the clones
 * of a function (.cold, .isra.0, .llvm.123), which would set it apart from itself in the next build.
 * Returns whether the symbol was mangled.
 */
bool demangle(const char *symbol, char out[SYMBOL_NAME_SIZE]);
