/*
 * One chunk of a Java Flight Recorder file: its types, its constant pools and the objects in it. Layouts
 * differ between producers, so fields are found by name. A fault is kept in the chunk, and after it every
 * function yields nothing, so a caller reads on and checks once.
 */
#pragma once

#include "common/intern.h"
#include "common/reader.h"

#define JFR_MAGIC "FLR" /* with its NUL */

/* The fields that we read, in any type. */
enum jfr_name {
	JFR_OTHER,
	JFR_ALLOCATION_SIZE,
	JFR_CONTEXT_ID,
	JFR_DURATION,
	JFR_FRAMES,
	JFR_ID,
	JFR_LINE_NUMBER,
	JFR_METHOD,
	JFR_NAME,
	JFR_SAMPLES,
	JFR_SAMPLES_COUNT,
	JFR_SIZE,
	JFR_SPAN_ID,
	JFR_SPAN_NAME,
	JFR_STACK_TRACE,
	JFR_STATE,
	JFR_STRING,
	JFR_TLAB_SIZE,
	JFR_TRUNCATED,
	JFR_TYPE,
	JFR_VALUE,
	JFR_WEIGHT,
	JFR_NAME_COUNT,
};

enum jfr_encoding {
	JFR_AS_FIELDS,
	JFR_AS_VARINT,
	JFR_AS_BYTE,
	JFR_AS_FLOAT,
	JFR_AS_DOUBLE,
	JFR_AS_STRING,
};

struct jfr_field {
	enum jfr_name name;
	uint32_t type;
	bool pooled, array;
};

struct jfr_type {
	uint32_t name; /* in `texts` */
	enum jfr_encoding encoding;
	uint32_t first_field, field_count;
};

struct jfr_chunk {
	const uint8_t *start, *end;
	uint64_t start_ns, duration_ns, ticks_per_sec;
	const char *fault;
	size_t steps_left; /* pools let a few bytes stand for many, so work is bounded by the chunk's size */

	struct intern texts;	/* the metadata's strings */
	struct intern type_ids; /* numbers `types` */
	vec_of(struct jfr_type) types;
	vec_of(struct jfr_field) fields;
	struct intern constant_keys;	   /* pairs of a type and a key */
	vec_of(const uint8_t *) constants; /* where each value starts */
};

/* Where a value starts. With a NULL `field` it is absent, which reads as zero or empty. */
struct jfr_value {
	const struct jfr_field *field;
	const uint8_t *at;
};

struct jfr_object {
	struct jfr_value values[JFR_NAME_COUNT];
};

struct jfr_event {
	uint64_t type_id;
	struct reader body;
};

/* Reads the chunk that `file` starts with, and moves past it. Free the chunk even after a fault. */
void jfr_chunk_open(struct jfr_chunk *chunk, struct reader *file);
void jfr_chunk_free(struct jfr_chunk *chunk);

/* Keeps the first fault. Returns false. */
bool jfr_fail(struct jfr_chunk *chunk, const char *fault);

/* A reader to pass to jfr_next_event(). */
struct reader jfr_events(const struct jfr_chunk *chunk);
bool jfr_next_event(struct jfr_chunk *chunk, struct reader *events, struct jfr_event *ret);

/* The index in `types`, or -ENOENT. */
int jfr_find_type(const struct jfr_chunk *chunk, uint64_t id);
const char *jfr_type_name(const struct jfr_chunk *chunk, size_t type);

uint64_t jfr_varint(struct reader *in);
void jfr_read_object(struct jfr_chunk *chunk, struct reader *in, size_t type, struct jfr_object *ret);

/* Replaces what `out` holds with UTF-8 and a NUL that is not counted. With a NULL `out`, skips. */
void jfr_read_string(struct jfr_chunk *chunk, struct reader *in, struct buffer *out);

uint64_t jfr_number(const struct jfr_chunk *chunk, struct jfr_value value);

/* Where the value lies, in its pool or in line; NULL when there is none. It identifies the value. */
const uint8_t *jfr_locate(const struct jfr_chunk *chunk, struct jfr_value value);
void jfr_object(struct jfr_chunk *chunk, struct jfr_value value, struct jfr_object *ret);

/* A string, or the text of an object that wraps one, such as a symbol or a class. Lives in `out`. */
const char *jfr_text(struct jfr_chunk *chunk, struct jfr_value value, struct buffer *out);

/* The length of an array of objects, and a reader for jfr_read_object() over them. */
uint64_t jfr_array(const struct jfr_chunk *chunk, struct jfr_value value, struct reader *ret_items);

/* Fills in the types from the body of the metadata event. */
void jfr_read_metadata(struct jfr_chunk *chunk, struct reader *in);
