/* One result's way from the spool to the hub: the baseline is fetched, the diff made, and all of it pushed.
 */
#pragma once

#include "witness/export/remote.h"
#include "witness/tunnel/bundle.h"
#include "witness/tunnel/message.h"

struct errand {
	struct remote *remote; /* with the session's token */
	int stop_fd;
	const char *id;
	unsigned int *baseline_failures; /* kept between attempts at one result */
};

/* Appends what the spool keeps of a result. `request` is the start or the announcement that led to it. */
int errand_pack(const struct tunnel_message *request, const struct result *result, struct buffer *out);

/*
 * These return 0 when there is no more to do, even if the hub would not have it, and log how that came about.
 * -EDQUOT means that the hub puts this one off, and may take others.
 */
int errand_deliver(const struct errand *errand, const struct buffer *packed, struct error *error);
int errand_report_failure(const struct errand *errand, const struct error *reason, struct error *error);
