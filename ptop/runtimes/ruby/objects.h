/* Ruby's strings, arrays and symbols. */
#pragma once

#include "ptop/runtimes/ruby/layout.h"
#include "ptop/runtimes/runtime.h"

#define RUBY_TEXT_SIZE 1024
#define RUBY_SMALLEST_OBJECT 40

/* Copies a string's text, cut to fit. Returns false for any other object. */
bool ruby_string_read(struct runtime_process *process, const struct ruby_layout *layout, uint64_t string,
		      char text[RUBY_TEXT_SIZE]);

/* From a copy of a string's first RUBY_SMALLEST_OBJECT bytes: as much of its text as they hold, perhaps none.
 */
size_t ruby_string_start(const struct ruby_layout *layout, const uint8_t *object, const uint8_t **ret_text);

/* 0 for any other object, and past the end of a long array. */
uint64_t ruby_array_item(struct runtime_process *process, uint64_t array, uint64_t index);

/* Where the table of symbols is, or 0. No build exports it, so the file's variables are searched for it. */
uint64_t ruby_symbols_find(struct runtime_process *process, const struct ruby_layout *layout,
			   const struct runtime_file *file);
bool ruby_symbol_read(struct runtime_process *process, const struct ruby_layout *layout, uint64_t symbols,
		      uint64_t id, char text[RUBY_TEXT_SIZE]);
