#include "witness/store/baseline.h"

int baseline_load(struct history *history, const struct capture *capture, struct baseline *baseline,
		  struct error *error)
{
	const char *version = json_string_value(json_object_get(capture->meta, "version"));
	int result = history_find_baseline(history, capture, &baseline->entry, error);

	if (result < 0 || !baseline->entry.baseline || baseline->entry.is_mislabelled)
		return result;
	return history_load_pool(history, capture, baseline->entry.baseline, &baseline->base, error)
		       ?: history_load_pool(history, capture, version, &baseline->earlier, error);
}

void baseline_release(struct baseline *baseline)
{
	history_entry_release(&baseline->entry);
	history_pool_release(&baseline->base);
	history_pool_release(&baseline->earlier);
}
