/* The uploads of one request, from its body to the disk, within the limits on memory. */
#pragma once

#include "witness/hub/gate.h"
#include "witness/hub/route.h"
#include "witness/series/upload.h"

#define INTAKE_BODY_MAX (16 * MIB)
#define INTAKE_UNPACKED_MAX (64 * MIB)
#define INTAKE_UPLOADS_MAX 10000

struct intake {
	struct call *call;
	struct error *error;
	vec_of(struct upload) uploads;
	vec_of(void *) unpacked;
	size_t unpacked_size;
	struct gate_pass pass;
};

/* Calls `read` with the unpacked body, and then stores all that it has added, or nothing. */
int intake_run(struct call *call, int (*read)(struct intake *intake, struct reader body, void *context),
	       void *context, struct error *error);

/* Replaces gzipped bytes with what they hold, which lasts while `read` runs. */
int intake_unpack(struct intake *intake, struct reader *bytes);

/* Owns the profile from here on, even if this fails. */
int intake_add(struct intake *intake, const struct upload_source *source, struct profile *profile);

/* Decodes pprof, gzipped or not, and adds its bytes to the digest. */
int intake_read_pprof(struct intake *intake, struct reader bytes, uint64_t *digest, struct profile **ret);
