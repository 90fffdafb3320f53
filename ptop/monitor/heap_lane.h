/* The lane of uprobes on the target's allocators. */
#pragma once

#include "common/intern.h"
#include "ptop/monitor/files.h"
#include "ptop/monitor/lane.h"
#include "ptop/monitor/uprobes.h"

struct heap_lane {
	/* The main thread adds to these while the lane's thread reads them. */
	struct known_allocator {
		struct allocator found;
		int fd;
	} allocators[ALLOCATORS_MAX];
	_Atomic size_t allocator_count;

	struct uprobes uprobes;
	struct intern attached; /* pairs of a process and an allocator */
	size_t turn;
	bool probes_uncalled; /* in this burst */
	bool saw_native_process, saw_jvm;
	const char *why_not_following; /* when blocks could not be followed for a reason other than cost */
};

/* Takes the worker's word for an allocator, but returns -EPERM for an offset that is not in the file's code.
 */
int heap_lane_add(struct heap_lane *heap, const struct files *files, const struct allocator *allocator);

/* Whether the functions through which a JVM allocates have been found. */
bool heap_lane_knows_java(const struct heap_lane *heap);

/* Measures what a hit costs, on this process, and turns the probes on. A failure marks the probe. */
int heap_lane_prepare(struct lane *lane, struct heap_lane *heap);
void heap_lane_close(struct heap_lane *heap);
