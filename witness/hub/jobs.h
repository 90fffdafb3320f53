/* Work that one thread hands to another. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/base.h"

/* It is a member of what it works on, and run() may free that. */
struct job {
	void (*run)(struct job *job);
	STAILQ_ENTRY(job) next;
};

STAILQ_HEAD(jobs, job);

#define owner_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Jobs for a thread that has an event loop. */
struct mailbox {
	int fd; /* readable while there are some */
	pthread_mutex_t lock;
	struct jobs jobs;
};

int mailbox_open(struct mailbox *mailbox);
void mailbox_post(struct mailbox *mailbox, struct job *job);
/* Makes the descriptor readable with no job. */
void mailbox_wake(struct mailbox *mailbox);
void mailbox_run(struct mailbox *mailbox);

/* Threads that are started as they are needed, so that a job may block. */
struct workers;

struct workers *workers_new(size_t count_max);
/* Fails only when there is no thread at all, and none can be started. */
int workers_submit(struct workers *workers, struct job *job);
/* Waits for every job that was submitted. */
void workers_free(struct workers *workers);
