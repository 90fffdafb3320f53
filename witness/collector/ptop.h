/* One run of ptop, seen from witness: starting it, reading its frames, and explaining how it ended. */
#pragma once

#include "common/protocol.h"
#include "witness/collector/oom.h"
#include "witness/collector/subprocess.h"

struct ptop {
	struct subprocess child;
	int socket, stderr_fd;
	uint64_t deadline_ns; /* on CLOCK_MONOTONIC; the caller sets it, and moves it as the run goes on */
	int wake_fds[2];      /* the caller's, or -1: ptop_next() returns when one is readable */

	bool has_many_windows; /* so an END on time is not the last */
	struct oom_watch oom;
	struct error failure; /* the text of its FAILED frame */
	bool has_sent_end;
	char first_output[512]; /* of its stderr */
	size_t output_size;
};

#define PTOP_UNSET ((struct ptop){ .child.pidfd = -1, .socket = -1, .stderr_fd = -1, .wake_fds = { -1, -1 } })

/* What ptop_next() returns in place of a frame's type. */
enum {
	PTOP_SUCCEEDED = FRAME_TYPE_COUNT, /* it has sent END and exited with status 0 */
	PTOP_WOKEN,			   /* plus the index in wake_fds */
};

/* ptop is beside this program, or else in ../libexec/witness. */
int ptop_locate(char path[PATH_MAX], struct error *error);

/* Starts the program at `path` and sends it the request. Call ptop_close() whatever the result. */
int ptop_start(struct ptop *ptop, const char *path, enum frame_type type, const void *request,
	       struct error *error);

/* Waits for a frame whose type has its bit in `allowed`. FAILED, and every other way to go wrong, is an
 * error. */
int ptop_next(struct ptop *ptop, uint32_t allowed, union frame *ret, struct error *error);

/* Kills it if it still runs. */
void ptop_close(struct ptop *ptop);

/* The error for a ptop that does not keep to the protocol. */
int ptop_misbehaved(struct error *error, const char *how);
