/* Sends what was measured to witness, as a pprof for each axis. */
#pragma once

#include "ptop/channel.h"
#include "ptop/worker/ledger.h"

/* `reports` holds what is known so far of each axis in the ledger's set. */
int output_send(int socket, struct ledger *ledger, const struct window_totals *window,
		struct axis_report reports[AXIS_COUNT], const struct intern *runtime_notes,
		struct error *error);
