/* The samples of the profile store that a URL picks. */
#pragma once

#include "witness/hub/route.h"
#include "witness/series/query.h"

#define SELECTION_IDS_MAX 200

struct id_list {
	char *text;
	const char *items[SELECTION_IDS_MAX];
};

/* It points into itself and into the call, so it stays where it is. */
struct selection {
	struct series_query query;
	const char *selector;
	struct id_list uploads, traces, spans;
};

/* Fills a zeroed one from "type" and, each after `prefix`, "selector", "start", "end", "upload", "trace" and
 * "span". */
int selection_read(struct selection *selection, const struct call *call, const char *prefix,
		   struct error *error);
void selection_free(struct selection *selection);
#define auto_selection auto_release(selection_free)
