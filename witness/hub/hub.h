/* A running hub, and the features that it is made of. */
#pragma once

#include <stdio.h>

#include "witness/hub/control.h"

struct route;

struct hub {
	const char *data_dir;	       /* no other hub is using it */
	sqlite3 *control;	       /* shared by every thread: see control_lock() */
	int stop_fd;		       /* readable once the hub is stopping */
	const char *const *host_names; /* that agents may know it by, ending in NULL; none for any */
	struct server *server;
	struct sessions *sessions;

	/* Each is set by its feature's start(). */
	struct fleet *fleet;
	struct courier *courier;
	struct series_store *series;
};

/* Any member may be NULL. */
struct feature {
	const struct route *routes; /* ends with a zeroed one */
	int (*start)(struct hub *hub, struct error *error);
	/* About once a second, never twice at once. It may block. */
	void (*tick)(struct hub *hub);
	/* Anyone may read these, so they name no tenant. */
	void (*write_metrics)(struct hub *hub, FILE *out);
	/* After the last handler and tick has returned, and only if start() succeeded. */
	void (*stop)(struct hub *hub);
};

/* Ends with NULL. They start in this order and stop in the reverse. */
extern const struct feature *const hub_features[];

/* One sample with its help and type. A name that ends in _total is a counter. */
void hub_write_metric(FILE *out, const char *name, const char *help, double value);
