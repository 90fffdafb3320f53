/* One Go process: reads its records, and books what they gained as estimates of the whole. */
#pragma once

#include "ptop/runtimes/go_layout.h"
#include "ptop/runtimes/go_stacks.h"
#include "ptop/worker/ledger.h"

/* What the readings of all processes share. */
struct go_reader {
	struct ledger *ledger;
	const struct spaces *spaces;
	struct go_stacks stacks;
	struct memory *memory;
	uint64_t first_ns, first_ticks; /* the runtime times contention in the processor's ticks */
	unsigned short random[3];
};

struct go_list {
	struct go_buckets buckets;
	int problem;	  /* why it is no longer read, as a negative errno */
	uint64_t read_ns; /* when it last was, or 0 */
	uint64_t rate;
	bool rate_changed;
};

struct go_process {
	uint32_t pid;
	int memory_fd;	/* -1 before the monitor's answer, and once there is nothing more to read */
	int open_error; /* the monitor's errno */
	bool awaits_memory;
	bool is_newborn; /* it started within the window, so all its records count */
	uint64_t started_ns, ended_ns;
	struct region text;
	struct go_layout layout;
	struct go_list lists[GO_PROFILE_COUNT];
	double sampled_bytes, judged_bytes; /* of the window; the second by a collection */
};

/* These fail only for want of memory. What is wrong with the process is kept in its lists. */
int go_process_read(struct go_process *process, struct go_reader *reader);
/* Books the blocks that have survived so far. */
int go_process_book_survivors(struct go_process *process, struct go_reader *reader);
/* Lets go of the process. What is known of its coverage stays. */
void go_process_close(struct go_process *process);

/* The first problem is the one that is kept. */
void go_process_give_up(struct go_process *process, int problem);
