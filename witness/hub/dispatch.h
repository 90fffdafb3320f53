/*
 * Finds the agent for each queued request. All of the tenant's agents are asked at once, a slice at a time,
 * and the first to accept is told to start. It belongs to the fleet's thread, and stores nothing of its
 * own: after a restart the asking begins again.
 */
#pragma once

#include "witness/hub/link.h"

struct round;

/* Set `db`, and leave the rest zero. */
struct dispatch {
	sqlite3 *db;
	vec_of(struct round *) rounds; /* oldest first */
};

void dispatch_release(struct dispatch *dispatch);

/* Catches up with the requests that are queued, and fails those that have expired. */
int dispatch_refresh(struct dispatch *dispatch, struct error *error);

/* Sends a slice of offers for each request. Returns true when there are more to send. */
bool dispatch_offer(struct dispatch *dispatch, const struct links *links);

int dispatch_take_answer(struct dispatch *dispatch, struct link *link, const struct tunnel_message *message,
			 struct error *error);

/* The agent has come or gone, so whatever it had not settled is open again. */
void dispatch_note_change(struct dispatch *dispatch, const struct caller *agent);

void dispatch_retry_busy(struct dispatch *dispatch);

/* Fails each request that no agent is left for. The agents' presence must have been stored. */
int dispatch_give_up(struct dispatch *dispatch, struct error *error);
