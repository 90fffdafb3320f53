/* A new capture against the prior version. */
#pragma once

#include "witness/store/baseline.h"

/*
 * Fills in the entry for a capture that is not yet in the history; with no prior version it stays empty.
 * The baseline is kept even when comparing with it fails.
 */
int comparison_make(struct history *history, struct capture *capture, struct history_entry *entry,
		    struct error *error);

/* The same for a baseline from elsewhere, whose own entry gets the diff. */
int comparison_complete(struct baseline *baseline, struct capture *capture, struct error *error);

/* The verdict in a few words for a log, which are kept in `room`. */
const char *comparison_headline(const struct history_entry *entry, struct error *room);
