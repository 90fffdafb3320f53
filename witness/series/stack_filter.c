#include "witness/series/stack_filter.h"

#define STRAYED UINT32_MAX

/* How many names of the call site a stack has matched, after one more location. */
static uint32_t follow(const struct symbols *symbols, const struct symbol_location *location,
		       struct texts call_site, uint32_t matched)
{
	char scratch[PROFILE_STRING_MAX + 1];

	for (size_t frame = 0; frame < symbols_frame_count(location) && matched < call_site.count; frame++)
		matched = equals(symbols_frame_name(symbols, location, frame, scratch),
				 call_site.items[matched])
				  ? matched + 1
				  : STRAYED;
	return matched;
}

static int keep_call_site(const struct symbols *symbols, struct texts call_site, bool *kept)
{
	auto_free uint32_t *matched = calloc(symbols->nodes.count, sizeof(*matched));

	if (!matched)
		return -ENOMEM;
	kept[0] = false;
	for (size_t id = 1; id < symbols->nodes.count; id++) {
		struct symbol_node node = symbols->nodes.items[id];

		matched[id] = follow(symbols, &symbols->locations.items[node.location], call_site,
				     matched[node.parent]);
		kept[id] &= matched[id] == call_site.count;
	}
	return 0;
}

static bool runs_function(const struct symbols *symbols, const struct symbol_location *location,
			  const struct series_query *query)
{
	char scratch[PROFILE_STRING_MAX + 1];
	size_t count = symbols_frame_count(location);

	for (size_t frame = query->function_is_leaf ? count - 1 : 0; frame < count; frame++)
		if (equals(symbols_frame_name(symbols, location, frame, scratch), query->function))
			return true;
	return false;
}

static int keep_function(const struct symbols *symbols, const struct series_query *query, bool *kept)
{
	auto_free bool *runs = calloc(symbols->locations.count + 1, sizeof(*runs));

	if (!runs)
		return -ENOMEM;
	for (size_t id = 0; id < symbols->locations.count; id++)
		runs[id] = runs_function(symbols, &symbols->locations.items[id], query);
	kept[0] = false;
	for (size_t id = 1; id < symbols->nodes.count; id++) {
		struct symbol_node node = symbols->nodes.items[id];

		kept[id] = runs[node.location] || (!query->function_is_leaf && kept[node.parent]);
	}
	return 0;
}

int stack_filter_apply(const struct symbols *symbols, const struct series_query *query, bool **ret)
{
	auto_free bool *kept = malloc(symbols->nodes.count);

	if (!kept)
		return -ENOMEM;
	memset(kept, true, symbols->nodes.count);
	if ((query->function && keep_function(symbols, query, kept) < 0) ||
	    (query->call_site.count && keep_call_site(symbols, query->call_site, kept) < 0))
		return -ENOMEM;
	*ret = take_pointer(kept);
	return 0;
}
