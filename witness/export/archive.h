/*
 * A folder of profiles, for a host that reaches no server. Each is NAME.pb.gz, with its labels in NAME.json,
 * which is written last. Names start with the profile's time, so they sort by age.
 */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "common/vec.h"

#define ARCHIVE_FORMAT 1

struct archive {
	char *path;
	uint64_t bytes, bytes_max;
};

struct archive_names {
	char **items;
	size_t count, capacity;
};

/* What archive_add() takes: the text of NAME.json, a NUL, and the pprof. */
int archive_pack(const json_t *labels, const void *pprof, size_t size, struct buffer *entry,
		 struct error *error);

/* Creates the folder as needed. Past `bytes_max`, it removes the oldest profiles and counts them. */
int archive_add(struct archive *archive, const struct buffer *entry, size_t *ret_removed,
		struct error *error);

/* Oldest first, without the endings. */
int archive_list(const char *path, struct archive_names *names, struct error *error);
void archive_names_free(struct archive_names *names);

/* Messages start with the file's path. */
int archive_read(const char *path, const char *name, json_t **ret_labels, struct buffer *pprof,
		 struct error *error);
