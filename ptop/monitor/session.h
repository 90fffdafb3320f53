/* The steps that one capture and continuous windows have in common. Each leaves its message in `error`. */
#pragma once

#include "ptop/monitor/follower.h"
#include "ptop/monitor/governor.h"

/* Set the first three in a zeroed one. */
struct session {
	const struct capture_request *request;
	struct child *worker;
	struct error *error;
	struct probes *probes;
	struct follower follower;
	struct governor governor;
	uint32_t tick_ms; /* how long a new mapping can wait to be opened */
	uint64_t reviewed_ns;
};

void session_free(struct session *session);

int session_tell_witness(struct session *session, enum frame_type type, const void *body);
int session_tell_worker(struct session *session, enum channel_type type, const void *body);

/* Loads the probes and sets the worker going. Nothing is followed yet. */
int session_attach(struct session *session, bool has_replicas);

/* Waits until the worker has looked through the files so far for what the probes need to know. */
int session_survey(struct session *session);

/* Attaches the probes that take samples. governor_start() then opens the window. */
int session_prepare(struct session *session);

/* Serves the worker and follows members for a moment, at most until that time. Returns 1 if witness speaks.
 */
int session_step(struct session *session, uint64_t deadline_ns);

/* Returns ENDED_BY_STOP, since that is all that witness may say. */
int session_read_stop(struct session *session);

/* Ends the last window, and returns without waiting for the probes to come off. */
int session_close(struct session *session);

/* Has the worker send the window that has ended, and waits for that. After session_close(), it then exits. */
int session_finish(struct session *session, const struct window_report *window);
