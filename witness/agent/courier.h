/* Keeps each result in the spool until the hub has stored it. It has a thread, and any other may call it. */
#pragma once

#include "witness/tunnel/bundle.h"
#include "witness/tunnel/message.h"

struct courier;

/* The spool goes under `directory`. `url` must outlive the courier. */
int courier_start(const char *directory, const char *url, struct courier **ret, struct error *error);

/* What has not been delivered stays for the next start. Accepts NULL. */
void courier_stop(struct courier *courier);

/* The token of the tunnel that has opened, or "" once it has closed. Nothing is sent without one. */
void courier_set_session(struct courier *courier, const char *session);

/* Succeeds once the result is on disk. `request` is the start or the announcement that led to it. */
int courier_submit(struct courier *courier, const struct tunnel_message *request, const struct result *result,
		   struct error *error);

/* Logs that a result is lost, and fails its request for that reason without needing the disk. */
void courier_report_loss(struct courier *courier, const char *id, const char *why);

/* Appends the requests that it has something to say about. */
void courier_list_holding(struct courier *courier, struct tunnel_holding *holding);

/* Waits until all is delivered, or the tunnel has closed, or that many seconds have passed. */
void courier_linger(struct courier *courier, unsigned int seconds);
