/* Which of the labels that a runtime gives a sample may leave ptop. No other code decides that. */
#pragma once

#include "common/allowlist.h"

#define SAMPLE_LABELS_MAX (LABEL_NAMES_MAX + 2)

/* One replica's. A zeroed one lets only ids through. */
struct labelling {
	struct label_names names;
	size_t labelled_cells; /* in this window */
	bool has_dropped;      /* a label in this window, because there were so many of those */
};

/* One sample's labels. */
struct label_list {
	struct buffer bytes; /* keys and values by turns, each with its NUL */
	struct labelling *labelling;
	uint32_t present; /* a bit for each key */
};

/* Adds the label, unless it is refused or its key is there already. Fails only with -ENOMEM. */
int label_list_add(struct label_list *list, const char *key, const char *value);
