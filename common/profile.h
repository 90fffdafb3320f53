/*
 * The profile in memory: pprof's model, with everything interned, so equal things have equal ids.
 * Ids count from 0 in each table. Every string is clean in the sense of text_clean(), so it is safe on a
 * terminal. The profile_add_*() functions return an id or a negative errno, and move what the
 * accessors of that table returned earlier.
 */
#pragma once

#include "common/error.h"
#include "common/intern.h"

#define PROFILE_TYPES_MAX 16
#define PROFILE_STRING_MAX 4096 /* longer strings are cut */
#define PROFILE_NO_MAPPING UINT32_MAX
#define PROFILE_NO_LABELS 0

/* Names that ptop gives to what is not a function, and to the kernel's mapping. */
#define FRAME_TRUNCATED "[truncated]" /* the root of a stack whose callers are not known */
#define FRAME_UNKNOWN "[unknown]"     /* code in no file, or in the kernel without a name */
#define MAPPING_KERNEL "[kernel.kallsyms]"
#define MAPPING_BEHAVIOUR "[behaviour]" /* of a leaf that names a syscall, a kind of I/O or an event */
/* Code with no symbol is MODULE+0xSTART, which means the same thing only within one build id. */
#define FRAME_UNNAMED_FORMAT "%s+0x%llx"

/* Members named for text hold string ids; 0 is the empty string. */
struct profile_type {
	uint32_t name, unit;
};

struct profile_mapping {
	uint32_t file, build_id;
};

struct profile_function {
	uint32_t name, system_name, file, start_line;
};

struct profile_line {
	uint32_t function, line;
};

struct profile_location {
	uint64_t file_offset;
	uint32_t mapping, line_count;
	struct profile_line lines[]; /* innermost inlined function first; may be empty in others' files */
};

struct profile_label {
	uint32_t key, text;
	int64_t number; /* when text is 0 */
};

struct profile_sample {
	uint32_t labels, depth;
	uint32_t locations[]; /* leaf first */
};

struct profile {
	struct profile_type types[PROFILE_TYPES_MAX]; /* fixed before the first sample is added */
	size_t type_count, default_type;
	struct profile_type period_type;
	int64_t period, time_ns, duration_ns; /* 0 when not known */
	uint32_t drop_frames, keep_frames;

	/* The main executable is the first mapping. */
	struct intern strings, mappings, functions, locations, label_sets, samples;
	vec_of(int64_t) values;
	int64_t magnitudes[PROFILE_TYPES_MAX]; /* sums of absolute values: no sum of samples can overflow */
	struct buffer scratch;
};

int profile_new(struct profile **ret);
void profile_free(struct profile *profile);
DEFINE_RELEASE(struct profile *, profile_free)
#define auto_profile auto_release(profile_freep)

int profile_add_text(struct profile *profile, const char *text, size_t length);
int profile_add_string(struct profile *profile, const char *text);
/* Returns -E2BIG past PROFILE_TYPES_MAX. The last type added is the default. */
int profile_add_type(struct profile *profile, const char *name, const char *unit);
int profile_add_mapping(struct profile *profile, const char *file, const char *build_id);
int profile_add_function(struct profile *profile, const struct profile_function *function);
int profile_add_location(struct profile *profile, uint32_t mapping, uint64_t file_offset,
			 const struct profile_line *lines, size_t line_count);
/* A location that is only a function's name. */
int profile_add_named_location(struct profile *profile, uint32_t mapping, const char *name, size_t length);
/* These add what another profile has, with all that it refers to. */
int profile_copy_mapping(struct profile *profile, const struct profile *from, uint32_t id);
int profile_copy_location(struct profile *profile, const struct profile *from, uint32_t id);
int profile_add_labels(struct profile *profile, const struct profile_label *labels, size_t count);
/* Adds one value for each type to the sample with this stack and labels. -EOVERFLOW if a sum does not fit. */
int profile_add_sample(struct profile *profile, const uint32_t *locations, size_t depth, uint32_t labels,
		       const int64_t *values);
/* The same for a sample whose id is known. Returns 0 on success. */
int profile_add_values(struct profile *profile, size_t sample, const int64_t *values);

/* Puts the failure of a profile_add_*() function into words, and returns it. */
int profile_explain(int code, struct error *error);

/* The index of the sample type of that name, or -ENOENT. */
int profile_find_type(const struct profile *profile, const char *name);

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
	return intern_key(&profile->strings, id);
}

static inline const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
	return intern_key(&profile->mappings, id);
}

static inline const struct profile_function *profile_function(const struct profile *profile, uint32_t id)
{
	return intern_key(&profile->functions, id);
}

static inline const struct profile_location *profile_location(const struct profile *profile, uint32_t id)
{
	return intern_key(&profile->locations, id);
}

static inline const struct profile_label *profile_labels(const struct profile *profile, uint32_t id,
							 size_t *ret_count)
{
	*ret_count = intern_key_size(&profile->label_sets, id) / sizeof(struct profile_label);
	return intern_key(&profile->label_sets, id);
}

static inline size_t profile_sample_count(const struct profile *profile)
{
	return intern_count(&profile->samples);
}

static inline const struct profile_sample *profile_sample(const struct profile *profile, size_t id)
{
	return intern_key(&profile->samples, id);
}

static inline const int64_t *profile_values(const struct profile *profile, size_t sample)
{
	return profile->values.items + sample * profile->type_count;
}
