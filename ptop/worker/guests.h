/*
 * The processes that hold a language runtime, as they were at the time of the sample in hand. This is what
 * stands behind a module's `struct runtime_process`. With its first five members set, a zeroed one is empty.
 */
#pragma once

#include "ptop/runtimes/runtime.h"
#include "ptop/worker/binaries.h"
#include "ptop/worker/spaces.h"

#define GUEST_RUNTIMES_MAX 6

/* What a module's attach() made. A process's forks may share it. */
struct attached {
	void *state;
	size_t users;
	struct process_name origin;
	struct recipe recipes[RECIPE_SLOT_COUNT];
	uint64_t recipes_sent_ns;
};

struct attachment {
	const struct runtime *runtime;
	struct region region;	   /* of the file that holds it */
	struct attached *attached; /* NULL until it is attached, and if that fails */
	uint64_t found_ns, due_ns; /* when attach() is next tried, or 0 for never */
};

struct guest {
	struct runtime_process process;
	struct guests *owner;
	struct process_name name;
	int memory; /* a descriptor, a negative errno, or -EAGAIN until it is asked for */
	struct attachment attachments[GUEST_RUNTIMES_MAX];
	size_t count;
	struct attachment *speaking; /* the one whose module is being called */
};

struct guests {
	const struct spaces *spaces;
	struct binaries *binaries;
	/* Asks the monitor for a process's memory or code file, and returns a descriptor or a negative errno.
	 */
	int (*borrow)(void *context, enum channel_type what, const struct process_name *name);
	int (*send_recipe)(void *context, const struct recipe_order *order);
	void *context;

	size_t count;
	uint64_t due_ns; /* the earliest of the attachments', or 0 */
	uint64_t newest_program_ns, newest_runtime_ns;
	struct intern notes; /* for the user */
};

void guests_free(struct guests *guests);

/* The observer of `spaces`, with the guests as its context. It never waits for the monitor. */
int guests_observe(void *context, struct space *space, const struct space_change *change);

bool guests_are_due(const struct guests *guests);
/* Attaches the runtimes that are due, or all that are waiting. */
int guests_attach(struct guests *guests, bool all);

/* Nothing has been read of a running process yet, so it is as if it were young. */
void guests_open_window(struct guests *guests);

/* How long samples may wait: a young process maps its runtime, and may exit before it has been read. */
int guests_wait_ms(const struct guests *guests, int longest_ms);
