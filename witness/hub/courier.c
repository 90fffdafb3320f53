/* Sends webhooks' events, signed as Standard Webhooks prescribes. A tenant has one thread at most. */
#include <sodium.h>
#include <stdatomic.h>

#include "witness/diff/fields.h"
#include "witness/hub/features.h"
#include "witness/hub/jobs.h"
#include "witness/hub/webhooks.h"
#include "witness/log.h"

#define THREADS_MAX 16
#define TIMEOUT_SEC 10
#define RETRY_SEC_MAX 1800
#define GIVE_UP_SEC 86400

/* One tenant's turn. */
struct errand {
	struct job job;
	struct hub *hub;
	char *tenant;
	atomic_bool is_done;
};

struct courier {
	struct workers *workers;
	vec_of(struct errand *) errands; /* the tick's alone */
	_Atomic uint64_t sent_count, failure_count;
};

static int sign(struct remote *remote, const json_t *delivery, struct error *error)
{
	const char *secret = text_at(delivery, "secret") + strlen(WEBHOOK_SECRET_PREFIX);
	const char *now = NUMBER(time(NULL));
	const char *const parts[] = { text_at(delivery, "id"), ".", now, ".", text_at(delivery, "body") };
	uint8_t key[WEBHOOK_SECRET_BYTES] = {}, mac[crypto_auth_hmacsha256_BYTES];
	crypto_auth_hmacsha256_state state;
	char signature[64] = "v1,";

	sodium_base642bin(key, sizeof(key), secret, strlen(secret), NULL, NULL, NULL,
			  sodium_base64_VARIANT_ORIGINAL);
	crypto_auth_hmacsha256_init(&state, key, sizeof(key));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		crypto_auth_hmacsha256_update(&state, (const uint8_t *)parts[i], strlen(parts[i]));
	crypto_auth_hmacsha256_final(&state, mac);
	sodium_bin2base64(signature + strlen(signature), sizeof(signature) - strlen(signature), mac,
			  sizeof(mac), sodium_base64_VARIANT_ORIGINAL);

	int result = remote_add_header(remote, "webhook-id", parts[0], error);

	result = result ?: remote_add_header(remote, "webhook-timestamp", now, error);
	return result ?: remote_add_header(remote, "webhook-signature", signature, error);
}

static int post(const json_t *delivery, int stop_fd, struct error *error)
{
	const struct remote_call call = { .content_type = "application/json",
					  .body = text_at(delivery, "body"),
					  .body_size = strlen(text_at(delivery, "body")),
					  .timeout_sec = TIMEOUT_SEC,
					  .stop_fd = stop_fd };
	auto_release(remote_freep) struct remote *remote = NULL;
	auto_reply struct remote_reply reply = {};
	int result =
		webhooks_open_remote(text_at(delivery, "url"),
				     json_is_true(json_object_get(delivery, "by_operator")), &remote, error);

	result = result ?: sign(remote, delivery, error);
	result = result ?: remote_call(remote, &call, &reply, error);
	return result ?: remote_require_success(remote, &reply, error);
}

/* `failure` is NULL for one that arrived. */
static int note_attempt(struct errand *errand, const json_t *delivery, const char *failure,
			struct error *error)
{
	const char *const *texts =
		TEXTS(errand->tenant, text_at(delivery, "id"), failure, NUMBER(RETRY_SEC_MAX));
	bool gives_up = failure && number_at(delivery, "age_sec") > GIVE_UP_SEC;
	const char *sql = !failure || gives_up
				  ? "DELETE FROM deliveries WHERE tenant = ?1 AND id = ?2"
				  : "UPDATE deliveries SET attempts = attempts + 1, due_at = unixepoch() + "
				    "min(1 << min(attempts, 20), ?4 + 0) WHERE tenant = ?1 AND id = ?2";
	auto_unlock sqlite3 *db = control_lock(errand->hub->control);
	int result = control_begin(db, error);

	result = result ?: control_run(db, sql, texts, error);
	result = result
			 ?: control_run(db, "UPDATE webhooks SET last_error = ?3 WHERE tenant = ?1", texts,
					error);
	if (result == 0 && gives_up)
		result = audit_record(db, (struct actor){ errand->tenant, AUDIT_OPERATOR }, "webhook.give_up",
				      failure, error);
	return database_end_transaction(db, result, error);
}

static int next_due(struct errand *errand, json_t **ret, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(errand->hub->control);

	return control_row(db,
			   "SELECT id, body, unixepoch() - created_at AS age_sec, url, secret, by_operator "
			   "FROM deliveries JOIN webhooks USING (tenant) WHERE tenant = ?1 AND "
			   "due_at <= unixepoch() ORDER BY due_at, serial LIMIT 1",
			   TEXTS(errand->tenant), ret, error);
}

/* Returns 1 when there may be more to send. A failure ends the turn. */
static int send_next(struct errand *errand, struct error *error)
{
	struct courier *courier = errand->hub->courier;
	auto_json json_t *delivery = NULL;
	struct error failure;
	int result = next_due(errand, &delivery, error);

	if (result < 0 || !delivery)
		return result;
	result = post(delivery, errand->hub->stop_fd, &failure);
	if (result == -ECANCELED)
		return 0;
	if (result < 0)
		log_line("%s: the webhook has failed: %s", errand->tenant, failure.text);
	courier->sent_count += result == 0;
	courier->failure_count += result < 0;
	return note_attempt(errand, delivery, result < 0 ? failure.text : NULL, error) ?: result == 0;
}

static void run_errand(struct job *job)
{
	struct errand *errand = owner_of(job, struct errand, job);
	struct error error;
	int result;

	while ((result = send_next(errand, &error)) > 0)
		continue;
	if (result < 0)
		log_line("%s: cannot keep track of the webhook: %s", errand->tenant, error.text);
	errand->is_done = true;
}

static void forget_finished(struct courier *courier)
{
	for (size_t i = courier->errands.count; i-- > 0;) {
		struct errand *errand = courier->errands.items[i];

		if (!errand->is_done)
			continue;
		courier->errands.items[i] = courier->errands.items[--courier->errands.count];
		free(errand->tenant);
		free(errand);
	}
}

/* What cannot start now is tried again at the next tick. */
static void start_errand(struct hub *hub, const char *tenant)
{
	struct courier *courier = hub->courier;

	vec_for_each(other, &courier->errands)
		if (equals((*other)->tenant, tenant))
			return;

	struct errand *errand = malloc(sizeof(*errand));

	if (!errand || vec_push(&courier->errands, errand) < 0)
		return free(errand);
	*errand = (struct errand){ { run_errand }, hub, strdup(tenant) };
	if (!errand->tenant || workers_submit(courier->workers, &errand->job) < 0) {
		errand->is_done = true;
		forget_finished(courier);
	}
}

static void tick(struct hub *hub)
{
	auto_unlock sqlite3 *db = control_lock(hub->control);
	auto_json json_t *due = NULL;
	struct error error;
	json_t *row;
	size_t i;

	forget_finished(hub->courier);
	if (control_rows(db, "SELECT DISTINCT tenant FROM deliveries WHERE due_at <= unixepoch()", NULL, &due,
			 &error) < 0)
		return log_line("cannot look for webhooks to send: %s", error.text);
	json_array_foreach(due, i, row)
		start_errand(hub, text_at(row, "tenant"));
}

static int start(struct hub *hub, struct error *error)
{
	auto_free struct courier *courier = calloc(1, sizeof(*courier));

	if (!courier || !(courier->workers = workers_new(THREADS_MAX)))
		return error_set(error, -ENOMEM, "out of memory");
	hub->courier = take_pointer(courier);
	return 0;
}

static void stop(struct hub *hub)
{
	workers_free(hub->courier->workers);
	forget_finished(hub->courier);
	vec_free(&hub->courier->errands);
	free(take_pointer(hub->courier));
}

static void write_metrics(struct hub *hub, FILE *out)
{
	hub_write_metric(out, "witness_hub_webhooks_sent_total", "Events that a webhook has taken.",
			 hub->courier->sent_count);
	hub_write_metric(out, "witness_hub_webhook_failures_total", "Failed attempts to send an event.",
			 hub->courier->failure_count);
}

const struct feature courier_feature = {
	.start = start,
	.tick = tick,
	.write_metrics = write_metrics,
	.stop = stop,
};
