/* The thread that holds the agents' tunnels and hands requests out. */
#pragma once

#include "witness/hub/upgrade.h"

struct fleet;

/* Takes a new tunnel. */
void fleet_adopt(struct fleet *fleet, struct upgraded *upgraded);

/* Has it look at the database now. It does so by itself a few times a second, for the admin commands. */
void fleet_wake(struct fleet *fleet);
