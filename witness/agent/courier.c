#include "witness/agent/courier.h"

#include <poll.h>
#include <stdio.h>

#include "witness/agent/errand.h"
#include "witness/backoff.h"
#include "witness/log.h"
#include "witness/store/spool.h"
#include "witness/thread.h"

#define SPOOL_ENTRIES_MAX 32
#define SPOOL_BYTES_MAX (256 * MIB)
#define LOSSES_MAX 32
#define LINGER_STEP_MS 10

struct loss {
	char id[TUNNEL_ID_SIZE];
	struct error reason;
};

struct courier {
	const char *url;
	struct spool *spool;
	struct thread thread;
	unsigned int baseline_failures;
	uint32_t ceiling_ms;
	uint64_t due_ns;

	pthread_mutex_t mutex; /* the spool's own is never taken inside this one */
	char session[TUNNEL_SESSION_SIZE];
	vec_of(struct loss) losses;
};

/* Past the limit, the hub learns of a loss from the next hello or from its own deadline. */
void courier_report_loss(struct courier *courier, const char *id, const char *why)
{
	struct loss loss;

	snprintf(loss.id, sizeof(loss.id), "%s", id);
	error_format(&loss.reason, "the agent could not keep the result: %s", why);
	log_line("request %s: its result is dropped: %s", id, why);
	with_lock(&courier->mutex);

	if (courier->losses.count < LOSSES_MAX)
		(void)vec_push(&courier->losses, loss);
	thread_wake(&courier->thread);
}

static void on_drop(void *courier, const char *label, const char *why)
{
	courier_report_loss(courier, label, why);
}

static bool peek_loss(struct courier *courier, struct loss *ret)
{
	with_lock(&courier->mutex);

	if (courier->losses.count)
		*ret = courier->losses.items[0];
	return courier->losses.count;
}

static int deliver_loss(struct courier *courier, struct errand errand, const struct loss *loss,
			struct error *error)
{
	errand.id = loss->id;
	if (errand_report_failure(&errand, &loss->reason, error) < 0)
		return error_set(error, -EIO, "request %s: cannot report its loss yet: %s", loss->id,
				 error->text);
	with_lock(&courier->mutex);

	courier->losses.items[0] = courier->losses.items[--courier->losses.count];
	return 0;
}

/* In order, since one result may be the next one's baseline; but one that is put off holds up no other. */
static int deliver_oldest(struct courier *courier, struct errand errand, struct error *error)
{
	uint64_t after = 0;
	int result = 0;

	do {
		auto_release(spool_entry_release) struct spool_entry entry = {};
		int found = spool_peek(courier->spool, after, &entry, error);

		if (found <= 0)
			return found ?: result;
		errand.id = entry.label;
		after = entry.number;
		result = errand_deliver(&errand, &entry.bytes, error);
		if (result < 0)
			error_format(error, "request %s: its result stays in the spool: %s", entry.label,
				     error->text);
	} while (result == -EDQUOT);
	if (result < 0)
		return result;
	spool_remove(courier->spool, after);
	courier->baseline_failures = 0;
	return 0;
}

static int deliver_next(struct courier *courier, const char *session, struct error *error)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	int result =
		remote_new(courier->url, NULL, &remote, error) ?: remote_set_token(remote, session, error);
	struct errand errand = { remote, courier->thread.stop_fd, NULL, &courier->baseline_failures };
	struct loss loss;

	if (result < 0)
		return result;
	return peek_loss(courier, &loss) ? deliver_loss(courier, errand, &loss, error)
					 : deliver_oldest(courier, errand, error);
}

/* Whether there is something to deliver, and a session to do it with. */
static bool can_work(struct courier *courier, char session[TUNNEL_SESSION_SIZE])
{
	size_t spooled = spool_count(courier->spool);
	with_lock(&courier->mutex);

	memcpy(session, courier->session, TUNNEL_SESSION_SIZE);
	return *session && (spooled || courier->losses.count);
}

/* Sets when the next attempt is due. */
static void *attempt(void *context)
{
	struct courier *courier = context;
	char session[TUNNEL_SESSION_SIZE];
	struct error error;
	bool has_work = can_work(courier, session);

	if (has_work && deliver_next(courier, session, &error) < 0) {
		courier->due_ns = clock_ns(CLOCK_MONOTONIC) + backoff_next_ns(&courier->ceiling_ms);
		log_line("%s", error.text);
	} else {
		courier->due_ns = has_work ? 0 : UINT64_MAX;
		courier->ceiling_ms = 0;
	}
	return NULL;
}

static void *serve(void *context)
{
	struct courier *courier = context;

	while (thread_sleep_until(&courier->thread, courier->due_ns))
		thread_call_and_trim(attempt, courier);
	return NULL;
}

static int open_spool(struct courier *courier, const char *directory, struct error *error)
{
	const struct spool_settings settings = { SPOOL_ENTRIES_MAX, SPOOL_BYTES_MAX, on_drop, courier };
	auto_free char *path = NULL;

	if (asprintf(&path, "%s/results", directory) < 0)
		return error_set(error, -ENOMEM, "out of memory");

	int result = spool_open(path, &settings, &courier->spool, error);

	if (result == 0 && spool_count(courier->spool))
		log_line("results waiting in the spool: %zu", spool_count(courier->spool));
	return result;
}

int courier_start(const char *directory, const char *url, struct courier **ret, struct error *error)
{
	struct courier *courier = malloc(sizeof(*courier));

	if (!courier)
		return error_set(error, -ENOMEM, "out of memory");
	*courier = (struct courier){ .url = url, .mutex = PTHREAD_MUTEX_INITIALIZER };

	int result = open_spool(courier, directory, error)
			     ?: thread_start(&courier->thread, serve, courier, error);

	if (result < 0)
		courier_stop(courier);
	else
		*ret = courier;
	return result;
}

void courier_stop(struct courier *courier)
{
	if (!courier)
		return;
	thread_stop(&courier->thread);
	spool_close(courier->spool);
	vec_free(&courier->losses);
	free(courier);
}

void courier_set_session(struct courier *courier, const char *session)
{
	with_lock(&courier->mutex);

	snprintf(courier->session, sizeof(courier->session), "%s", session);
	thread_wake(&courier->thread);
}

int courier_submit(struct courier *courier, const struct tunnel_message *request, const struct result *result,
		   struct error *error)
{
	auto_buffer struct buffer packed = {};

	if (errand_pack(request, result, &packed) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	if (packed.count > BUNDLE_RESULT_MAX)
		return error_set(error, -EFBIG, "the capture is over %zu MiB", BUNDLE_RESULT_MAX / MIB);

	int code = spool_add(courier->spool, request->order.id, packed.items, packed.count, error);

	thread_wake(&courier->thread);
	return code;
}

static void hold(void *context, const char *id)
{
	struct tunnel_holding *holding = context;

	for (size_t i = 0; i < holding->count; i++)
		if (equals(holding->ids[i], id))
			return;
	/* A stray file in the spool must not spoil the hello. */
	if (holding->count < TUNNEL_HOLDING_MAX && tunnel_is_id(id))
		snprintf(holding->ids[holding->count++], TUNNEL_ID_SIZE, "%s", id);
}

void courier_list_holding(struct courier *courier, struct tunnel_holding *holding)
{
	spool_list(courier->spool, hold, holding);
	with_lock(&courier->mutex);

	vec_for_each(loss, &courier->losses)
		hold(holding, loss->id);
}

void courier_linger(struct courier *courier, unsigned int seconds)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + seconds * NS_PER_SEC;
	char session[TUNNEL_SESSION_SIZE];

	while (can_work(courier, session) && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		poll(NULL, 0, LINGER_STEP_MS);
}
