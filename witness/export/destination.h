/* One entry of "exporters" in the settings file. */
#pragma once

#include "witness/export/archive.h"
#include "witness/export/dialect.h"

#define DESTINATION_NAME_MAX 63

/* Either `remote` or `archive.path` is set. A zeroed one may be released. */
struct destination {
	char name[DESTINATION_NAME_MAX + 1];
	const char *type;
	size_t spool_bytes_max;
	struct archive archive;
	struct remote *remote;
	enum dialect_id dialect;
	char *token_path;
};

/* Checks the entry, and sends and writes nothing. */
int destination_read(const json_t *entry, struct destination *destination, struct error *error);
void destination_release(struct destination *destination);

/* Reads the token's file again, if there is one. */
int destination_read_token(struct destination *destination, struct error *error);
