/* A decoded profile, made ready to store: its stream, its series and its samples' groups are worked out. */
#pragma once

#include "witness/series/dictionary.h"
#include "witness/series/labels.h"
#include "witness/series/record.h"

#define UPLOAD_AHEAD_MAX_MIN 10
#define UPLOAD_SERVICE_UNKNOWN "unknown_service"

/* What came with a profile. */
struct upload_source {
	const char *name; /* the first part of its types' ids */
	const struct labels *labels;
	/* Of what was sent. With the labels and the profile's own time, it tells a retry from a new upload.
	 */
	uint64_t digest;
};

struct upload {
	struct profile *profile;
	struct profile_hashes hashes;
	struct buffer stream; /* tenant NUL service NUL types NUL */
	const char *service, *types;
	struct intern series;	    /* packed labels */
	vec_of(uint32_t) type_bits; /* by series: which types have a value */
	/* One record. Until it is written, a group's series is a number in `series`. */
	struct records head;
	vec_of(uint32_t) groups; /* by the profile's label set */
};

/* Fills a zeroed upload, which owns the profile from here on. Free it even if this fails. */
int upload_prepare(struct upload *upload, const char *tenant, const struct upload_source *source,
		   struct profile *profile, struct error *error);
void upload_free(struct upload *upload);

struct upload_bytes {
	struct packer head, symbols, body;
};

/* `series_ids` are by number in `series`. After a failure, the dictionary is spoilt. */
int upload_encode(struct upload *upload, const int64_t *series_ids, struct dictionary *dictionary,
		  struct upload_bytes *out);
void upload_bytes_free(struct upload_bytes *bytes);

uint64_t upload_digest(uint64_t digest, const void *bytes, size_t size);
