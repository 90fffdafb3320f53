/*
 * A capture: capture.json and a profile for each measured axis. Another tool's file reads as a capture
 * too, whose axes are named for its sample types and whose `meta` has only "axes" and what the file tells.
 */
#pragma once

#include "common/json_text.h"
#include "common/profile.h"

#define CAPTURE_FORMAT 1

struct capture_axis {
	char *name;
	struct profile *profile;
	struct buffer pprof; /* as ptop wrote it; kept by capture_add_pprof() alone */
};

struct capture {
	char *source;			  /* what to call it in messages */
	json_t *meta;			  /* capture.json; docs/capture.md lists the keys */
	vec_of(struct capture_axis) axes; /* those that were measured */
};

/* Takes its own reference to `meta`, after checking its format version and the shape of its "axes". */
int capture_new(const char *source, json_t *meta, struct capture **ret, struct error *error);
void capture_free(struct capture *capture);
DEFINE_RELEASE(struct capture *, capture_free)
#define auto_capture auto_release(capture_freep)

/* Adds an axis. The capture owns `profile` from here on, even if this fails. */
int capture_add_profile(struct capture *capture, const char *axis, struct profile *profile);

/* Decodes and adds an axis, and keeps a copy of the bytes. */
int capture_add_pprof(struct capture *capture, const char *axis, const void *bytes, size_t size,
		      struct error *error);

/* NULL when that axis was not measured; `meta` may then say why. */
const struct capture_axis *capture_find_axis(const struct capture *capture, const char *name);

/* Reads an INPUT: a capture folder, or a pprof, folded or JFR file. Messages start with the path. */
int capture_load(const char *path, struct capture **ret, struct error *error);

/* Writes a capture folder, creating it as needed. A failure leaves what was there whole. */
int capture_save(const struct capture *capture, const char *path, struct error *error);
