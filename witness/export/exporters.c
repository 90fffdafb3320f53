#include "witness/export/exporters.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

#include "witness/backoff.h"
#include "witness/export/destination.h"
#include "witness/log.h"
#include "witness/store/spool.h"
#include "witness/thread.h"

#define EXPORTERS_MAX 8
#define SPOOL_ENTRIES_MAX 20000
#define LOG_INTERVAL_NS (60 * NS_PER_SEC)
/* At a stop, what is waiting gets this long, so that the last windows of a host that goes away are kept. */
#define FAREWELL_NS (2 * NS_PER_SEC)
#define FAREWELL_STEP_US 5000

/* Something that may happen with every profile, and is logged at most once a minute. */
struct tally {
	_Atomic uint64_t count, logged_ns;
};

struct exporter {
	struct destination destination;
	struct spool *spool;
	struct thread thread;
	_Atomic uint64_t sent;
	_Atomic bool is_failing;
	struct tally failed, refused, dropped;
};

struct exporters {
	struct exporter all[EXPORTERS_MAX];
	size_t count;
};

static void note(const struct exporter *exporter, struct tally *tally, size_t count, const char *what,
		 const char *why)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), total = atomic_fetch_add(&tally->count, count) + count;

	if (tally->logged_ns && now_ns - tally->logged_ns < LOG_INTERVAL_NS)
		return;
	tally->logged_ns = now_ns;
	log_line("exporter %s %s (%llu so far): %s", exporter->destination.name, what,
		 (unsigned long long)total, why);
}

static void on_drop(void *context, const char *label __attribute__((unused)), const char *why)
{
	struct exporter *exporter = context;

	note(exporter, &exporter->dropped, 1, "dropped a profile", why);
}

static enum fate deliver(struct exporter *exporter, const struct buffer *body, uint32_t *ret_retry_after_sec,
			 struct error *error)
{
	struct destination *to = &exporter->destination;
	size_t removed;

	if (to->remote) {
		/* The token may have been replaced since it was refused. */
		if (exporter->is_failing && destination_read_token(to, error) < 0)
			return FATE_DELAYED;
		return dialect_send(to->dialect, to->remote, body, exporter->thread.stop_fd,
				    ret_retry_after_sec, error);
	}
	if (archive_add(&to->archive, body, &removed, error) < 0)
		return FATE_DELAYED;
	if (removed)
		note(exporter, &exporter->dropped, removed, "removed its oldest profiles",
		     "the folder is at \"max_mb\"");
	return FATE_STORED;
}

static void settle(struct exporter *exporter, uint64_t number, enum fate fate, const struct error *error)
{
	bool has_failed = fate != FATE_STORED && fate != FATE_REFUSED;

	if (has_failed)
		note(exporter, &exporter->failed, 1, "failed, and will try again", error->text);
	else
		spool_remove(exporter->spool, number);
	if (fate == FATE_REFUSED)
		note(exporter, &exporter->refused, 1, "gave up a profile that was refused", error->text);
	if (fate == FATE_STORED && exporter->is_failing)
		log_line("exporter %s works again", exporter->destination.name);
	exporter->sent += fate == FATE_STORED;
	exporter->is_failing = has_failed;
}

/* A new profile does not cut the pause short. */
static bool pause_for(const struct thread *thread, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;

	while (thread_sleep_until(thread, until_ns))
		if (clock_ns(CLOCK_MONOTONIC) >= until_ns)
			return true;
	return false;
}

static void *run(void *pointer)
{
	struct exporter *exporter = pointer;
	uint32_t ceiling_ms = 0;
	uint64_t passed = 0; /* so that a profile on which the server stumbles does not hold up the rest */

	for (bool goes_on = true; goes_on;) {
		auto_release(spool_entry_release) struct spool_entry entry = {};
		uint32_t retry_after_sec = 0;
		struct error error;
		int found = spool_peek(exporter->spool, passed, &entry, &error);

		if (found == 0) {
			goes_on = passed || thread_sleep_until(&exporter->thread, UINT64_MAX);
			passed = 0;
			continue;
		}

		enum fate fate =
			found < 0 ? FATE_DELAYED : deliver(exporter, &entry.bytes, &retry_after_sec, &error);

		if (fate == FATE_DELAYED && !thread_sleep_until(&exporter->thread, 0))
			break;
		settle(exporter, entry.number, fate, &error);
		passed = fate == FATE_STUMBLED ? entry.number : passed;
		ceiling_ms = exporter->is_failing ? ceiling_ms : 0;
		goes_on = pause_for(&exporter->thread,
				    exporter->is_failing
					    ? backoff_next_ns(&ceiling_ms) + retry_after_sec * NS_PER_SEC
					    : 0);
	}
	return NULL;
}

static int read_settings(const json_t *settings, struct exporters **ret, struct error *error)
{
	auto_release(exporters_stopp) struct exporters *exporters = calloc(1, sizeof(*exporters));

	if (!exporters)
		return error_set(error, -ENOMEM, "out of memory");
	if (settings && (!json_is_array(settings) || json_array_size(settings) > EXPORTERS_MAX))
		return error_set(error, -EINVAL, "\"exporters\" must be a list of at most %d", EXPORTERS_MAX);
	for (size_t i = 0; i < json_array_size(settings); i++) {
		struct destination *destination = &exporters->all[exporters->count++].destination;

		if (destination_read(json_array_get(settings, i), destination, error) < 0)
			return error_set(error, -EINVAL, "exporters[%zu]: %s", i, error->text);
		for (size_t earlier = 0; earlier < i; earlier++)
			if (equals(exporters->all[earlier].destination.name, destination->name))
				return error_set(
					error, -EINVAL,
					"exporters[%zu]: another is called %s; give each a \"name\" of its own",
					i, destination->name);
	}
	*ret = take_pointer(exporters);
	return 0;
}

int exporters_check(const json_t *settings, struct error *error)
{
	auto_release(exporters_stopp) struct exporters *exporters = NULL;

	return read_settings(settings, &exporters, error);
}

/* A spool holds whole requests, so it belongs to the type as well as to the name. */
static int start(struct exporter *exporter, const char *directory, struct error *error)
{
	const struct destination *destination = &exporter->destination;
	struct spool_settings limits = { SPOOL_ENTRIES_MAX, destination->spool_bytes_max, on_drop, exporter };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.%s", directory, destination->name, destination->type);
	return spool_open(path, &limits, &exporter->spool, error)
		       ?: thread_start(&exporter->thread, run, exporter, error);
}

int exporters_start(const json_t *settings, const char *directory, struct exporters **ret,
		    struct error *error)
{
	auto_release(exporters_stopp) struct exporters *exporters = NULL;
	int result = read_settings(settings, &exporters, error);

	for (size_t i = 0; result == 0 && i < exporters->count; i++)
		result = start(&exporters->all[i], directory, error);
	if (result == 0)
		*ret = take_pointer(exporters);
	return result;
}

void exporters_stop(struct exporters *exporters)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + FAREWELL_NS;

	for (size_t i = 0; exporters && i < exporters->count; i++) {
		struct exporter *exporter = &exporters->all[i];

		while (exporter->thread.is_running && !exporter->is_failing && spool_count(exporter->spool) &&
		       clock_ns(CLOCK_MONOTONIC) < deadline_ns)
			usleep(FAREWELL_STEP_US);
		thread_stop(&exporter->thread);
		spool_close(exporter->spool);
		destination_release(&exporter->destination);
	}
	free(exporters);
}

static int enqueue(void *context, const struct buffer *body, struct error *error)
{
	struct exporter *exporter = context;
	int result = spool_add(exporter->spool, "profile", body->items, body->count, error);

	thread_wake(&exporter->thread);
	return result;
}

void exporters_submit(struct exporters *exporters, const json_t *labels, const void *pprof, size_t size)
{
	for (struct exporter *exporter = exporters->all; exporter < exporters->all + exporters->count;
	     exporter++) {
		auto_buffer struct buffer entry = {};
		struct error error;
		int result = exporter->destination.remote
				     ? dialect_encode(exporter->destination.dialect, labels, pprof, size,
						      &(struct body_sink){ enqueue, exporter }, &error)
				     : archive_pack(labels, pprof, size, &entry, &error) ?: enqueue(exporter, &entry, &error);

		if (result < 0)
			on_drop(exporter, "", error.text);
	}
}

size_t exporters_count(const struct exporters *exporters)
{
	return exporters->count;
}

struct exporter_counts exporters_counts(struct exporters *exporters, size_t index)
{
	struct exporter *exporter = &exporters->all[index];

	return (struct exporter_counts){ exporter->destination.name, exporter->sent,
					 exporter->failed.count,     exporter->refused.count,
					 exporter->dropped.count,    spool_count(exporter->spool) };
}
