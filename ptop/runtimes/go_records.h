/* The alloc, inuse and lock axes of the members that are Go, from their runtime's own records. */
#pragma once

#include "ptop/runtimes/go_process.h"

/* Set the reader's ledger, spaces and stacks in a zeroed one. */
struct go_records {
	struct go_reader reader;
	vec_of(struct go_process) processes;
	struct intern pids;
	vec_of(bool) is_native;	       /* by `pids`: whether the last program that it ran is not Go */
	uint64_t opened_ns, closed_ns; /* the window; each is 0 until then */
	uint64_t since_ns;	       /* when the first window opened */
	uint64_t due_ns, spent_ns;
};

/* Returns 1 when the monitor is to be told that this is Go. It answers with go_records_take_memory(). */
int go_records_see_program(struct go_records *go, const struct space_change *change,
			   const struct binary *program);
/* For a process that exits or starts another program. */
void go_records_see_end(struct go_records *go, const struct space_change *change);

bool go_records_awaits_memory(const struct go_records *go, uint32_t pid);
/* Takes `fd`, or the errno that says why there is none. */
int go_records_take_memory(struct go_records *go, uint32_t pid, int fd, int error);

int go_records_open_window(struct go_records *go);
int go_records_close_window(struct go_records *go);
/* Once a window has been judged, opens the next from the moment that it closed. */
void go_records_reopen_window(struct go_records *go);
/* Once the ledger has turned. */
int go_records_carry_stacks(struct go_records *go, const struct intern *earlier_stacks);
void go_records_free(struct go_records *go);

/* A process's records vanish when it exits, so they are read all along. The first says how soon. */
int go_records_wait_ms(const struct go_records *go, int longest_ms);
int go_records_poll(struct go_records *go);
