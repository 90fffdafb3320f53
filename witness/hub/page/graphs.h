/* The handlers that merge, compare and draw. Each replies with the data of witness/web/graph.h. */
#pragma once

#include "witness/hub/route.h"

int graphs_get_merged(struct call *call, struct error *error);
int graphs_get_comparison(struct call *call, struct error *error);
int graphs_get_capture(struct call *call, struct error *error);
