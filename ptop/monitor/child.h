/* The worker process, as the monitor sees it. */
#pragma once

#include "ptop/channel.h"

struct child {
	pid_t pid;
	int socket;
	int fatal_signal; /* what killed it, if that was not us */
};

#define CHILD_UNSTARTED ((struct child){ .socket = -1 })

/*
 * Forks, drops every capability and runs `body`. Call it before anything else is read or loaded, so that
 * the child's memory holds no allowlist, no other process's name and no BPF object.
 */
int child_start(struct child *child, int (*body)(int socket, struct error *error), struct error *error);

/* Hands over the sample ring, and waits until the sandbox is up. */
int child_give_ring(struct child *child, int ring_fd, const struct ring_settings *settings,
		    struct error *error);

/* These two turn the child's failure or death into the message. */
int child_send(struct child *child, enum channel_type type, const void *body, int fd, struct error *error);
/* Returns a type in `allowed`, or CHANNEL_TYPE_COUNT when `may_end` is set and it has exited with success. */
int child_receive(struct child *child, uint32_t allowed, bool may_end, union channel_message *ret,
		  struct error *error);

/* Kills and reaps it, if it still runs. */
void child_stop(struct child *child);
