#include "witness/agent/comparison.h"

#include "witness/diff/diff.h"
#include "witness/diff/fields.h"

static int compare_pools(struct baseline *baseline, struct capture *capture, struct error *error)
{
	const struct history_pool *base = &baseline->base, *earlier = &baseline->earlier;
	struct capture *heads[HISTORY_POOL_MAX + 1];

	memcpy(heads, earlier->captures, sizeof(earlier->captures));
	heads[earlier->count] = capture;
	return diff_compare(&(struct diff_input){ base->captures, heads, base->count, earlier->count + 1 },
			    &baseline->entry.diff, error);
}

int comparison_complete(struct baseline *baseline, struct capture *capture, struct error *error)
{
	struct history_entry *entry = &baseline->entry;
	struct error reason;

	json_decref(take_pointer(entry->diff));
	if (!entry->baseline)
		return 0;
	if (!entry->is_mislabelled)
		return compare_pools(baseline, capture, error);
	error_format(&reason,
		     "this is the very process that was captured as version %s: the deploy has not arrived",
		     entry->baseline);
	entry->diff = diff_inconclusive(reason.text);
	return entry->diff ? 0 : error_set(error, -ENOMEM, "out of memory");
}

int comparison_make(struct history *history, struct capture *capture, struct history_entry *entry,
		    struct error *error)
{
	auto_release(baseline_release) struct baseline baseline = {};
	int result = baseline_load(history, capture, &baseline, error)
			     ?: comparison_complete(&baseline, capture, error);

	*entry = baseline.entry;
	baseline.entry = (struct history_entry){};
	return result;
}

const char *comparison_headline(const struct history_entry *entry, struct error *room)
{
	const char *function =
		text_at(json_array_get(json_object_get(entry->diff, "findings"), 0), "function");

	if (!entry->diff)
		return entry->baseline ? "not compared" : "there is no prior version to compare with";
	error_format(room, "%s against version '%s'%s%s", text_at(entry->diff, "verdict"), entry->baseline,
		     *function ? ": " : "", function);
	return room->text;
}
