/*
 * One upload as it is stored. Its head holds the totals of each group of samples that share their labels and
 * span, so timelines never read its body, which holds a column of stacks and a column for each type.
 */
#pragma once

#include "common/profile.h"
#include "witness/series/ids.h"
#include "witness/series/packer.h"

struct record_group {
	int64_t series;
	struct span_link link;
	uint32_t sample_count;
};

struct record {
	struct upload_id id;
	int64_t duration_ns, period;
	size_t first_group, group_count, sample_count;
	size_t body_offset, body_size; /* among the block's bodies */
};

/* The heads of a block. */
struct records {
	size_t type_count;
	vec_of(struct record) all;
	vec_of(struct record_group) groups;
	vec_of(int64_t) totals; /* by group, then type */
};

void record_write_head(const struct records *records, const struct record *record, struct packer *out);

/* Replaces what `records` holds. -EUCLEAN, here and below, means that the bytes are damaged. */
int records_read(struct records *records, struct reader heads);
void records_free(struct records *records);

/* Stacks rise within each group. Values are by sample, then type, and none is negative. */
struct record_samples {
	vec_of(uint32_t) stacks;
	vec_of(int64_t) values;
};

void record_write_body(const struct record_samples *samples, size_t type_count, struct packer *out);

/* Replace what `ret` holds with the stacks, all below `stack_count`, or with the values of one type. */
int record_read_stacks(struct reader body, size_t stack_count, struct record_samples *ret);
int record_read_values(struct reader body, size_t type, struct record_samples *ret);

/* Fails unless the body lies within `bodies`. */
struct reader record_body(const struct record *record, struct reader bodies);

void record_samples_free(struct record_samples *samples);
