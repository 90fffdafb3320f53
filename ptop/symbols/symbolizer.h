/* Names for addresses in a module. */
#pragma once

#include "ptop/symbols/module.h"

/* Strings are raw, never NULL, and valid during the callback. Unknown files are "" and unknown lines 0. */
struct source_frame {
	const char *name;	 /* demangled, or MODULE+0xSTART for code with no symbol */
	const char *system_name; /* as the linker knows it */
	const char *file;
	uint32_t line, start_line;
	bool is_nameless; /* the name is only a place */
};

/* `frames` has at least one entry, innermost inlined function first. A negative errno stops the run. */
typedef int (*symbolizer_callback)(void *context, size_t index, const struct source_frame *frames,
				   size_t count);

/*
 * Calls back once for each of `addresses`, which are sorted and lie inside instructions (a return address
 * less one). Damaged or refused debug data costs only the detail that it held, and leaves a message in
 * `warning`, which is otherwise untouched. Frees what it loaded before it returns.
 */
int symbolizer_run(struct module *module, const uint64_t *addresses, size_t count,
		   symbolizer_callback callback, void *context, struct error *warning);
