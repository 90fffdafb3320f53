/* Finds the processes that a watch is for, at its start and whenever they appear, and keeps their roll. */
#pragma once

#include "ptop/monitor/session.h"

struct replica {
	struct numbered_replica told;
	const struct allowlist_entry *entry;
	dev_t device; /* and inode: of its executable */
	ino_t inode;
	uint64_t found_ns;
	uint32_t view;
	bool awaits_version; /* its file is tried once more, since a program may write it as it starts */
};

/* A process that has run exec, and is to be looked at. */
struct suspect {
	pid_t pid;
	bool is_early; /* and it will be looked at again */
	uint64_t due_ns;
};

struct replicas {
	struct session *session;
	const struct watch_request *request;
	struct allowlist *list;
	struct allowlist watched; /* borrows the entries that opt in */
	vec_of(struct replica) all;
	vec_of(struct suspect) suspects;
	uint64_t search_due_ns, search_allowed_ns, look_allowed_ns;
	size_t notes;	   /* in this window */
	bool any_has_left; /* and so ptop holds files that nobody runs */
};

/* Reads the allowlist. Free them whether or not this succeeds. */
int replicas_start(struct replicas *replicas, struct session *session, const struct watch_request *request);
void replicas_free(struct replicas *replicas);

/* Whether the list on disk has since lost or changed an entry that is being watched, or is gone. */
bool replicas_are_revoked(const struct replicas *replicas);

/* Tells witness if an entry can match nothing, because its namespace cannot be verified. */
int replicas_check_pins(struct replicas *replicas);

/* Enlists what is new, if a look is due. The first call searches every process. */
int replicas_update(struct replicas *replicas);
/* When to call that at the latest, for a look that should not wait. */
uint64_t replicas_due_ns(const struct replicas *replicas);

/* Tells the worker who ran in the window that ended at `end_ns`, and strikes off those that have gone. */
int replicas_report(struct replicas *replicas, const struct window_report *window, uint64_t end_ns);
