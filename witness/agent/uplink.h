/* The agent's thread that enrolls, and then keeps a tunnel open to the hub. */
#pragma once

#include "witness/agent/admission.h"
#include "witness/agent/enrollment.h"
#include "witness/thread.h"

/* Set the first five, and leave the rest zero. What they point at is the thread's until it has stopped. */
struct uplink {
	const char *url;
	struct identity *identity;
	struct enrollment *enrollment;
	struct admission *admission;
	struct courier *courier;

	struct thread thread; /* it sets its own stop_fd if the hub refuses it for good */
	struct error refusal; /* why, once it has stopped */
};

/* thread_stop() ends it. */
int uplink_start(struct uplink *link, struct error *error);
