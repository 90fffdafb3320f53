/*
 * Work that only looks new or gone. When a frame is inlined or renamed, its samples turn up next to it:
 * in its caller itself, in its callees called directly, or under a name that only one side has.
 */
#pragma once

#include "witness/diff/suspects.h"

/* Marks, by stack, those outside the suspect to which its work could have moved. Returns 0 or -ENOMEM. */
int moved_mark_neighbours(const struct table *table, const struct suspect_key *key, bool *neighbours);
