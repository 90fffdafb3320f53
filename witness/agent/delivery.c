#include "witness/agent/delivery.h"

#include "witness/agent/comparison.h"

static void fail(struct delivery *delivery, const char *what, const struct error *why)
{
	error_format(&delivery->failures[delivery->failure_count++], "%s: %s", what, why->text);
}

static void record(struct delivery *delivery, struct history *history, const struct collected *collected,
		   struct history_entry *entry)
{
	struct error error;

	if (*collected->flaw.text) {
		error_format(&delivery->failures[delivery->failure_count++],
			     "%s; what was measured is kept, but does not enter the history",
			     collected->flaw.text);
		return;
	}
	if (comparison_make(history, collected->capture, entry, &error) < 0)
		fail(delivery, "cannot compare with the prior version", &error);
	if (history_add(history, collected->capture, entry, &error) < 0)
		fail(delivery, "the capture did not enter the history", &error);
}

static json_t *make_result(const struct capture *capture, const struct history_entry *entry)
{
	auto_json json_t *result = json_copy(capture->meta);

	if (json_object_update_new(
		    result, json_pack("{ss? sO?}", "baseline", entry->baseline, "diff", entry->diff)) < 0)
		return NULL;
	return take_pointer(result);
}

void delivery_run(struct delivery *delivery, const struct sinks *sinks, const struct collected *collected,
		  int stop_fd)
{
	auto_release(history_entry_release) struct history_entry entry = {};
	struct error error;

	if (sinks->out_dir && capture_save(collected->capture, sinks->out_dir, &error) < 0)
		fail(delivery, "the capture folder was not written", &error);
	if (sinks->history)
		record(delivery, sinks->history, collected, &entry);
	delivery->result = make_result(collected->capture, &entry);
	if (!delivery->result)
		fail(delivery, "cannot report the capture", &(struct error){ "out of memory" });
	else if (sinks->push && push_json(sinks->push, delivery->result, stop_fd, &error) < 0)
		fail(delivery, "the capture was not pushed", &error);
}

void delivery_release(struct delivery *delivery)
{
	json_decref(delivery->result);
}
