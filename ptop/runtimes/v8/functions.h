/* From what all the closures of one function share, to its name, its file and its lines. */
#pragma once

#include "ptop/runtimes/v8/scripts.h"

/* The numbers tell a function from any other that comes to lie at its address. */
struct v8_identity {
	uint64_t shared; /* its SharedFunctionInfo */
	uint64_t script_id, number;
};

/* What a frame is called. */
struct v8_scope {
	uint32_t name, file; /* in V8's names */
	uint32_t line, start_line;
};

struct v8_function {
	struct v8_identity identity;
	struct v8_scope scope;	 /* at its first line */
	struct v8_script script; /* none for a built-in one */
};

/* Whether they are one function, which may have been moved. */
static inline bool v8_is_same_function(const struct v8_identity *a, const struct v8_identity *b)
{
	return a->script_id == b->script_id && a->number == b->number;
}

/* The function that is at that address now. */
bool v8_identify(struct v8 *v8, uint64_t shared, struct v8_identity *ret);

/* Returns false if it has gone without ever being read. */
bool v8_function_find(struct v8 *v8, const struct v8_identity *identity, struct v8_function *ret);

/* The bytecode that it has now, or 0. */
uint64_t v8_function_bytecode(struct v8 *v8, const struct v8_identity *identity);

/* At an offset in its script's text. Where that is not known, the line is its first. */
struct v8_scope v8_function_at(struct v8 *v8, const struct v8_function *function, int32_t offset);
/* The same for an offset in that bytecode. */
struct v8_scope v8_function_at_bytecode(struct v8 *v8, const struct v8_function *function, uint64_t bytecode,
					int64_t offset);
