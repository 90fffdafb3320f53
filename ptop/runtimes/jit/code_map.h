/* What code lay at each address, and when. Nothing is ever taken out: later code covers earlier code. */
#pragma once

#include "common/intern.h"

#define CODE_NO_NAME (-1)

/* Something happened between these two times. */
struct code_time {
	uint64_t earliest_ns, latest_ns;
};

struct code_line {
	uint32_t offset, line; /* it holds up to the next one's offset */
};

struct code {
	uint64_t start;
	struct code_time placed;
	uint32_t size;
	int function, file; /* in `strings`; without a function, it is the gap that moved code left */
	uint32_t start_line, first_line, line_count;
	int earlier; /* in the same bucket, or -1 */
};

/* A zeroed one is empty. */
struct code_map {
	vec_of(struct code) all;
	vec_of(struct code_line) lines;
	struct intern strings, buckets;
	vec_of(int) newest; /* by bucket */
	uint32_t levels;    /* a bit for each that is in use */
};

void code_map_free(struct code_map *map);
size_t code_map_bytes(const struct code_map *map);

/* Sets the code's function, and its file and first line if the name as its runtime wrote it has them. */
int code_map_name(struct code_map *map, const char *name, size_t length, struct code *code);

/* Code of no size, or of an absurd one, is left out. */
int code_map_add(struct code_map *map, struct code code, uint64_t size);

/* NULL where there was no code, or where it cannot be told which of two functions was there by then. */
const struct code *code_map_find(const struct code_map *map, uint64_t address, uint64_t time_ns);

/* 0 when it is not known. */
uint32_t code_map_line(const struct code_map *map, const struct code *code, uint64_t address);
