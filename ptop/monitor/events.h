/*
 * What happened to processes, in order: forks, execs and exits from the probes, and new executable mappings
 * from the kernel's perf records. Reading /proc instead would miss a short process and an unloaded library.
 */
#pragma once

#include "ptop/monitor/probes.h"

struct events;

enum event_kind {
	EVENT_MEMBER,
	EVENT_EXEC_BEGAN, /* the new program's first mappings come between this and the probes' decision */
	EVENT_MAPPED,
};

/* The last two kinds come for every process that ptop can see, not only for members. */
struct event {
	uint64_t time_ns;
	enum event_kind kind;
	pid_t pid;
	struct member_record member;
	struct process_mapping mapping; /* its path is relative to the process's own root */
	char comm[COMM_SIZE];		/* of the program that an exec begins */
};

#define EVENTS_FD_COUNT 2

int events_open(struct probes *probes, struct events **ret, struct error *error);
void events_free(struct events *events);

/* Descriptors that become readable when events should be drained without delay. */
void events_fds(const struct events *events, int fds[EVENTS_FD_COUNT]);

/*
 * Calls back, in order of time, for every event so far, and so for all up to `*time_ns`, which must be a
 * time that has passed. Moves `*time_ns` on to how far the order is known to be whole.
 */
int events_drain(struct events *events, uint64_t *time_ns,
		 int (*handle)(void *context, const struct event *event), void *context);

/* Whether the kernel has dropped events since the last call. */
bool events_were_lost(struct events *events);
