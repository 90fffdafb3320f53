/* A new capture against the prior version in the history. */
#pragma once

#include "witness/store/history.h"

/*
 * Fills in the entry for a capture that is not yet in the history; with no prior version it stays empty.
 * The baseline is kept even when comparing with it fails.
 */
int comparison_make(struct history *history, struct capture *capture, struct history_entry *entry,
		    struct error *error);
