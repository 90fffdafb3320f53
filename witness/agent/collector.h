/* One capture, from the request to a struct capture. It is whole, or there is none. */
#pragma once

#include "witness/collector/transcript.h"
#include "witness/formats/capture.h"

/* ptop gives up first, and says why. */
#define COLLECTOR_PATIENCE_MS ((PROTOCOL_FINISH_SEC + PROTOCOL_WRITE_SEC) * 1000)
#define COLLECTOR_DEFAULT_HZ 97
#define COLLECTOR_DEFAULT_BUDGET_PPM 10000

struct capture_labels {
	const char *version, *env; /* clean text; "" when not given */
	bool is_replicate;
};

/* Any of these may be NULL. */
struct collector_observer {
	void (*on_frame)(void *context, const struct transcript *transcript, enum frame_type type,
			 const union frame *frame);
	void (*on_news)(void *context, const char *text); /* what the operator should hear at once */
	void *context;
};

struct collector_job {
	const char *ptop_path;
	struct capture_request request;
	struct capture_labels labels;
	char *const *command; /* for TARGET_COMMAND, whose pid is filled in here */
	bool keep_stdout_free;
	int stop_fd;	      /* or -1. A first message on it closes the window early; a second aborts. */
	bool discard_on_stop; /* abort as soon as stop_fd is readable, and leave it so */
	uint32_t patience_ms; /* how late ptop may be */
	struct collector_observer observer;
};

struct collected {
	struct capture *capture;
	struct error flaw; /* empty, or why it does not stand for its version: the target left or failed */
};

int collector_run(const struct collector_job *job, struct collected *ret, struct error *error);
