/* One process's V8: reading its objects, and remembering what was made of them. */
#pragma once

#include "ptop/runtimes/cache.h"
#include "ptop/runtimes/v8/layout.h"

#define V8_FIRST_NONSTRING_TYPE 128
#define V8_KNOWN_MAPS 64

/* A zeroed one with a layout is ready for use. */
struct v8 {
	struct v8_layout layout;
	struct runtime_process *process;
	uint64_t sample_ns;
	bool is_gone; /* so what was read earlier has to do */

	struct {
		uint64_t map;
		int type;
	} maps[V8_KNOWN_MAPS];
	struct cache memory;
	struct intern names;
};

/* Comes before each sample. The numbers of names do not outlast it. */
void v8_start_sample(struct v8 *v8, struct runtime_process *process, uint64_t sample_ns);
void v8_forget(struct v8 *v8);

/* A word is a small integer in its upper half, or the address of an object plus 1, or plus 3 if it is weak.
 */
static inline bool v8_is_integer(uint64_t word)
{
	return (uint32_t)word == 0;
}

static inline int32_t v8_integer(uint64_t word)
{
	return word >> 32;
}

static inline bool v8_is_object(uint64_t word)
{
	return (word & 5) == 1 && word >> 52 == 0;
}

static inline uint64_t v8_address(uint64_t object)
{
	return object & ~(uint64_t)RECIPE_TAG_BITS;
}

bool v8_read(struct v8 *v8, uint64_t address, void *out, size_t size);
/* 0 for a word that cannot be read. */
uint64_t v8_field(struct v8 *v8, uint64_t object, int64_t offset);
/* These two give -1 for what is not an object. */
int v8_map_type(struct v8 *v8, uint64_t map);
int v8_type(struct v8 *v8, uint64_t object);
/* 0 outside the array. */
uint64_t v8_item(struct v8 *v8, uint64_t array, int64_t index);
/* Appends the bytes of an array, which start at that offset. */
bool v8_read_bytes(struct v8 *v8, uint64_t array, int start, struct buffer *out);
/* The same for a plain array of bytes, whose type it checks. */
bool v8_read_table(struct v8 *v8, uint64_t array, struct buffer *out);

/* The length of a string, or -1. */
int64_t v8_string_length(struct v8 *v8, uint64_t string);
/* Copies that part of a string as UTF-16. */
bool v8_read_string(struct v8 *v8, uint64_t string, size_t start, size_t count, uint16_t *out);
/* Copies as much of a string as fits, as UTF-8. */
bool v8_read_text(struct v8 *v8, uint64_t string, char *out, size_t size);

enum v8_topic {
	V8_FUNCTION,
	V8_SCRIPT_LINES,
	V8_BYTECODE_LINE,
	V8_BYTECODE_OWNER,
	V8_CODE_AROUND,
	V8_CODE,
	V8_CODE_SITE,
	V8_LATE_FUNCTION,
	V8_BUILTINS_COPY,
};

struct v8_key {
	uint64_t topic, words[3];
};

/* NULL, or a value that is valid until the next v8_remember(). */
static inline void *v8_recall(const struct v8 *v8, struct v8_key key)
{
	return cache_find(&v8->memory, &key, sizeof(key));
}

/* Keeps a copy if there is memory for it. */
void v8_remember(struct v8 *v8, struct v8_key key, const void *value, size_t size);

/* Whether what was read at that time is as good for the sample in hand as reading it again. */
static inline bool v8_is_fresh(const struct v8 *v8, uint64_t read_ns)
{
	return read_ns >= v8->sample_ns || v8->is_gone;
}
