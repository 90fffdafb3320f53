/* The addresses of one symbolizer run, and what each source has found out about them so far. */
#pragma once

#include "common/error.h"
#include "common/intern.h"

/* Longer names are cut. */
#define SYMBOL_NAME_SIZE 4096
/* Deeper inlining is cut. */
#define INLINE_DEPTH_MAX 128

/* Strings are numbers from lookup_intern(), where 0 is "". */
struct source_line {
	uint32_t file, line;
};

struct source_function {
	uint32_t name, system_name, start_line;
};

/* A function's body: the real one, or a copy that is inlined into `caller` at `call`. */
struct scope {
	struct source_function function;
	struct source_line call;
	uint32_t caller;
};

struct site {
	uint64_t address;
	uint64_t function_start; /* from the unwind table, or 0 */
	union {
		uint64_t unit; /* one more than the offset of the DWARF unit that covers it, or 0 */
		size_t origin; /* for the sites that plt.c makes for itself */
	};
	struct source_line source;
	uint32_t scope; /* the innermost, or 0 */
	uint32_t symbol;
	bool is_plt;	 /* `symbol` is then what the entry calls */
	bool is_settled; /* no later source is asked */
};

struct lookup {
	struct site *sites, *end; /* sorted by address */
	struct intern strings;
	vec_of(struct scope) scopes;
	const char *module_name;
	struct error *warning;
	int64_t steps_left;
	bool has_warned, is_out_of_memory;
};

int lookup_init(struct lookup *lookup, const uint64_t *addresses, size_t count);
void lookup_free(struct lookup *lookup);

/* These two return 0 and set `is_out_of_memory` when they fail. */
uint32_t lookup_intern(struct lookup *lookup, const char *text);
uint32_t lookup_add_scope(struct lookup *lookup, struct scope scope);

/* Valid until the next lookup_intern(). */
static inline const char *lookup_string(const struct lookup *lookup, uint32_t id)
{
	return intern_key(&lookup->strings, id);
}

/* Keeps the first warning, since the later ones tend to follow from it. */
void lookup_warn(struct lookup *lookup, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Counts work whose amount the file chooses, so that none can hang us. False once there has been too much. */
static inline bool lookup_spend(struct lookup *lookup, size_t steps)
{
	lookup->steps_left -= steps;
	return lookup->steps_left > 0;
}

/* The first of the sites at or above `address`, or `end`. */
static inline struct site *sites_from(struct site *sites, struct site *end, uint64_t address)
{
	size_t count = end - sites;

	for (; count > 1; count -= count / 2)
		sites += sites[count / 2 - 1].address < address ? count / 2 : 0;
	return sites + (count && sites->address < address);
}

#define lookup_for_each(site, lookup) for (struct site *site = (lookup)->sites; site < (lookup)->end; site++)

/* The sites from `low` up to but not including `high`. */
#define lookup_for_range(site, lookup, low, high)                                 \
	for (struct site *site = sites_from((lookup)->sites, (lookup)->end, low); \
	     site < (lookup)->end && site->address < (high) && lookup_spend(lookup, 1); site++)

static inline bool site_is_open(const struct site *site)
{
	return !site->is_settled;
}

static inline bool site_needs_symbol(const struct site *site)
{
	return !site->symbol && !site->is_settled;
}

static inline bool lookup_any(const struct lookup *lookup, bool (*test)(const struct site *site))
{
	lookup_for_each(site, lookup)
		if (test(site))
			return true;
	return false;
}
