/* Label selectors in Prometheus's style: {a="x", b!="y", c=~"regex", d!~"regex"}. */
#pragma once

#include "witness/series/labels.h"

#define SELECTOR_MATCHERS_MAX 64
#define SELECTOR_REGEX_SEC_MAX 2 /* of CPU time, over a selector's life */

struct selector;

/* The braces may be left out, and so may the quotes round a plain value. */
int selector_parse(const char *text, struct selector **ret, struct error *error);
void selector_free(struct selector *selector);

/*
 * Returns 1 or 0, or -EINVAL for a regex that costs too much. A label is looked for in each of the packed
 * sets, and counts as empty when it is in neither. With a NULL `labels`, only the matchers of the names in
 * `known` are tried, so 1 means that it might match.
 */
int selector_matches(struct selector *selector, const char *known, const char *labels, struct error *error);
