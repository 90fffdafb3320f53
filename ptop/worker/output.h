/* Sends what was measured to witness, as pprof. */
#pragma once

#include "ptop/channel.h"
#include "ptop/worker/tally.h"

int output_send(int socket, const struct tally *tally, const struct window_totals *totals,
		struct error *error);
