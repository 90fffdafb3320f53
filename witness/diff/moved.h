/* Tells work that changed from work that only moved, as when a frame is inlined, split off or renamed. */
#pragma once

#include "witness/diff/inquest.h"

/*
 * Whether the change in the suspect, whose stacks are the members, is still there beside all that it could
 * have moved from. Stacks that offset much of it join the members. Returns 0, 1 or -ENOMEM.
 */
int moved_leaves_change(struct inquest *inquest, const struct suspect_key *key);
