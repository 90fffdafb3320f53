/* Sends what was measured to witness, as a pprof for each replica and axis. */
#pragma once

#include "ptop/worker/accounts.h"
#include "ptop/worker/naming.h"

/* The accounts have been judged. */
int output_send(int socket, struct accounts *accounts, struct names *names,
		const struct window_totals *window, const struct intern *runtime_notes, struct error *error);
