/* The methods of Pyroscope's querier.v1.QuerierService. Each replies, or fails as a route's handler does. */
#pragma once

#include "witness/formats/querier.pb-c.h"
#include "witness/hub/profiles/connect.h"
#include "witness/series/query.h"

#define texts_of(message, field) \
	((struct texts){ (const char *const *)(message)->field, (message)->n_##field })

struct asking {
	struct call *call;
	struct series_store *store;
	struct arena arena; /* holds the request and the reply */
	struct error *error;
};

/* The part of a query that every request for one type has. */
#define query_of(asking, request)                                                                    \
	((struct series_query){ .tenant = (asking)->call->caller.tenant,                             \
				.types = { (request)->profile_typeid },                              \
				.selectors = { (const char *const *)&(request)->label_selector, 1 }, \
				.start_ms = (request)->start,                                        \
				.end_ms = (request)->end })

/* An array of pointers to new messages. NULL when the arena is exhausted, as with all that follow. */
void *asking_new_messages(struct asking *asking, const ProtobufCMessageDescriptor *type, size_t count);
char *asking_copy(struct asking *asking, const char *text);
/* The labels point into `packed`. */
Querier__Label **asking_labels(struct asking *asking, const char *packed, size_t *ret_count);
int asking_call_site(struct asking *asking, const Querier__StackSelector *selector,
		     struct series_query *query);

/* Fails if the arena has been exhausted, so the reply's parts need only be skipped when they are NULL. */
int asking_reply(struct asking *asking, const ProtobufCMessage *message);

int querier_stacktraces(struct asking *asking, const void *message);
int querier_span_profile(struct asking *asking, const void *message);
int querier_profile(struct asking *asking, const void *message);
int querier_diff(struct asking *asking, const void *message);
int querier_timeline(struct asking *asking, const void *message);
int querier_heatmap(struct asking *asking, const void *message);
