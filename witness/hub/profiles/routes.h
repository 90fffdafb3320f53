/* The handlers of profiles_feature. */
#pragma once

#include "witness/hub/route.h"

int ingest_post(struct call *call, struct error *error);
int push_post(struct call *call, struct error *error);
int otlp_post(struct call *call, struct error *error);

/* The route's parameter is the method. */
int querier_post(struct call *call, struct error *error);
