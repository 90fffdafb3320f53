/* The agent's thread that enrolls, and then keeps a tunnel open to the hub. */
#pragma once

#include "witness/agent/admission.h"
#include "witness/agent/enrollment.h"

/* Set the first six, and leave the rest zero. What they point at is the thread's until it has stopped. */
struct uplink {
	const char *url;
	struct identity *identity;
	struct enrollment *enrollment;
	struct admission *admission;
	struct courier *courier;
	int stop_fd; /* an eventfd, which the thread sets too if the hub refuses it for good */

	pthread_t thread;
	bool has_thread;
	struct error refusal; /* why, once it has stopped */
};

int uplink_start(struct uplink *link, struct error *error);

/* Does nothing unless it was started, and nothing the second time. */
void uplink_stop(struct uplink *link);
