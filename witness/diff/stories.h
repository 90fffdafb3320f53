/* One finding for each cause, however many axes show it. */
#pragma once

#include "witness/diff/behaviour.h"
#include "witness/diff/verdict.h"

/* A clue of this weight ranks with a finding in the shares of CPU time. */
#define WEIGHT_OF_SHARES 5

struct clue {
	json_t *finding;
	json_t *path; /* the names on its heaviest stack; NULL for a finding in shares */
	enum rank rank;
	double weight;
	bool withdrawn;
};

struct clues {
	struct clue *items;
	size_t count, capacity;
};

void clues_free(struct clues *clues);

/* Takes the clue's references, even on failure. A NULL finding is -ENOMEM. */
int clues_add(struct clues *clues, struct clue clue);

/* Replaces the verdict's findings with the stories that they and the clues tell together. */
int stories_tell(struct verdict *verdict, struct clues *clues);
