/* Finds the functions in which the amount of one behaviour changed, one at a time. */
#pragma once

#include "witness/diff/behaviour.h"

struct site_search {
	const struct table *table; /* with its origins settled */
	const struct behaviour *behaviour;
	const struct amount *runs; /* for each of the table's: all but the total and its variance */
	size_t first_head;
	double floor_per_sec, false_alarm_rate;
};

struct site_change {
	struct act act;
	struct blame blame;
	struct movement change;
	enum standing standing;
	double weight;	       /* as a multiple of the least that would count */
	bool is_certain;       /* enough to be a finding; otherwise only to bear one out */
	vec_of(uint32_t) path; /* the frames of its heaviest stack, root first */
};

struct site_changes {
	struct site_change *items;
	size_t count, capacity;
};

/* Returns 0 or -ENOMEM. Free the changes either way. */
int sites_search(const struct site_search *search, struct site_changes *changes);
void site_changes_free(struct site_changes *changes);
