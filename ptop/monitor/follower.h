/* Keeps the worker told of each member's address space, as members come, change and go. */
#pragma once

#include "ptop/monitor/events.h"
#include "ptop/monitor/files.h"

struct followed {
	bool is_member;
	bool in_exec;	    /* whether it may stay is not decided yet */
	bool needs_program; /* its next mapping is the executable's */
	bool was_lent; /* the worker has had its memory, or that of the process that it was forked from */
	bool maps_jitdump;
	uint32_t view, replica;
	uint64_t born_ns;
	uint64_t exec_ns; /* 0 unless its exec was seen */
};

struct family {
	uint32_t members;
	uint64_t shrunk_ns; /* when the latest of them left */
};

/* Any process that has begun a new program. */
struct stranger {
	pid_t pid;
	char comm[COMM_SIZE];
};

struct follower {
	struct probes *probes;
	struct events *events;
	struct files files;
	struct intern pids;
	vec_of(struct followed) processes;
	vec_of(struct family) families;	   /* by replica */
	vec_of(struct stranger) strangers; /* for whoever wants them to take away */
	bool wants_strangers;
	vec_of(struct event) held; /* mappings made in exec; each owns its path */
	enum member_event last_departure;
	bool some_left_at_exec;
	size_t forks;
	struct error *error;
};

/* `error` receives the message of any later failure too. Free the follower whether or not this succeeds. */
int follower_start(struct follower *follower, struct probes *probes, struct child *worker,
		   struct error *error);
void follower_free(struct follower *follower);

/*
 * Follows the target's processes as that replica, which is a new one if it is the count of `families`.
 * Returns -ESRCH, and leaves the follower sound, if the first of them has gone since it was chosen.
 */
int follower_enlist(struct follower *follower, const struct target *target, uint32_t replica);

/* Finds the forks of all that were enlisted, and has them all counted. A command is counted from its exec. */
int follower_settle(struct follower *follower);

/* NULL for one that is not a member. */
struct followed *follower_find(const struct follower *follower, pid_t pid);

/* The member of that replica which has been known the longest, or 0. */
pid_t follower_eldest(const struct follower *follower, uint32_t replica);

/* Passes on all that has happened, as events_drain() does. */
int follower_catch_up(struct follower *follower, uint64_t *time_ns);

/* Sends the worker a member's memory, or the reason why not. */
int follower_lend_memory(struct follower *follower, pid_t pid);
/* The same, but never that of a program which the process has run since. */
int follower_answer_borrow(struct follower *follower, const struct process_name *name);
/* The same for its perf map or jitdump. */
int follower_lend_code_file(struct follower *follower, const struct process_name *name);

/* A recipe reads memory, so it is taken only for a process whose memory the worker could have. */
int follower_set_recipe(struct follower *follower, const struct recipe_order *order);
