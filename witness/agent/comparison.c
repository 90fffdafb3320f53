#include "witness/agent/comparison.h"

#include "witness/diff/diff.h"

static int compare_pools(struct history *history, struct capture *capture, struct history_entry *entry,
			 struct error *error)
{
	auto_release(history_pool_release) struct history_pool base = {};
	auto_release(history_pool_release) struct history_pool earlier = {};
	struct capture *heads[HISTORY_POOL_MAX + 1];
	const char *version = json_string_value(json_object_get(capture->meta, "version"));
	int result = history_load_pool(history, capture, entry->baseline, &base, error);

	result = result ?: history_load_pool(history, capture, version, &earlier, error);
	if (result < 0)
		return result;
	memcpy(heads, earlier.captures, sizeof(earlier.captures));
	heads[earlier.count] = capture;
	return diff_compare(&(struct diff_input){ base.captures, heads, base.count, earlier.count + 1 },
			    &entry->diff, error);
}

int comparison_make(struct history *history, struct capture *capture, struct history_entry *entry,
		    struct error *error)
{
	int result = history_find_baseline(history, capture, entry, error);
	struct error reason;

	if (result < 0 || !entry->baseline)
		return result;
	if (!entry->is_mislabelled)
		return compare_pools(history, capture, entry, error);
	error_format(&reason,
		     "this is the very process that was captured as version %s: the deploy has not arrived",
		     entry->baseline);
	entry->diff = diff_inconclusive(reason.text);
	return entry->diff ? 0 : error_set(error, -ENOMEM, "out of memory");
}
