/* A process that witness started, held by pidfd so that no signal can reach another. */
#pragma once

#include "witness/deadline.h"

struct subprocess {
	pid_t pid;
	int pidfd;  /* readable once it has ended; -1 before it starts and after it is reaped */
	int status; /* as from wait(), once reaped */
};

/*
 * Undoes what a careless parent leaves behind: closed standard descriptors, whose numbers our own files
 * would take; an ignored SIGCHLD, which discards exit statuses; and capabilities, unless we are root. Call it
 * before opening anything.
 */
int subprocess_prepare_parent(void);

/* For a new child: when memory runs out, it must go before witness or the target. */
void subprocess_volunteer_for_oom(void);

/* Takes hold of a new child, and kills it if that fails. */
int subprocess_adopt(struct subprocess *child, pid_t pid);

void subprocess_signal(const struct subprocess *child, int signal);
bool subprocess_has_ended(const struct subprocess *child);

/* Kills the child if it still runs, and reaps it. Does nothing the second time. */
void subprocess_reap(struct subprocess *child);

/* "exited with status 3" or "was killed by SIGKILL". Valid until this thread's next call. */
const char *subprocess_fate(const struct subprocess *child);
