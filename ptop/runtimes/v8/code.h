/* From an address in generated code to the functions that run there. */
#pragma once

#include "ptop/runtimes/v8/functions.h"

#define V8_INLINED_MAX 16

enum v8_tier {
	V8_OTHER_CODE, /* a regular expression, or a stub */
	V8_BASELINE,
	V8_OPTIMIZED, /* by Maglev or TurboFan */
};

struct v8_code {
	uint64_t header, object, start;
	uint32_t size;
	enum v8_tier tier;
	uint64_t deopt_data, positions;
	uint64_t serial;	     /* tells optimized code from a twin that has all the same addresses */
	struct v8_identity function; /* of optimized code */
	uint64_t bytecode;	     /* of baseline code */
	uint64_t first_read_ns, last_read_ns;
};

struct v8_site {
	size_t count;
	struct v8_scope scopes[V8_INLINED_MAX]; /* leaf first */
};

/* The code that is at that address now. That of the sample may have been freed, and its place taken. */
bool v8_code_find(struct v8 *v8, uint64_t pc, struct v8_code *ret);

/* Whether it was seen there both before and after the sample. */
static inline bool v8_code_covers_sample(const struct v8 *v8, const struct v8_code *code)
{
	return code->first_read_ns <= v8->sample_ns;
}

/* The code is that function's, and `pc` is in the instruction that runs. There is at least one scope. */
void v8_code_site(struct v8 *v8, const struct v8_code *code, const struct v8_function *function, uint64_t pc,
		  struct v8_site *ret);
