/*
 * A packed result is three strings that each end in a NUL, then the bundle with no diff: the announcement or
 * nothing, the query for the baseline or nothing, and the outcome in words. So no profile is decoded here.
 */
#include "witness/agent/errand.h"

#include <stdio.h>

#include "witness/agent/appraisal.h"
#include "witness/diff/fields.h"
#include "witness/log.h"

#define TRANSFER_SEC 300
#define BASELINE_FAILURES_MAX 3

/* What a reply means for an errand, beside 0 for success and any other error for "try again". */
#define UNWANTED (-ESTALE)     /* the request is not this agent's to answer */
#define SETTLED (-EALREADY)    /* it has an outcome: most often this one, if we never heard the reply */
#define REJECTED (-EBADR)      /* this very call can never succeed */
#define HUB_FAULT (-EREMOTEIO) /* HTTP 500, which may or may not pass */

static int append_string(struct buffer *out, const char *text)
{
	return text ? buffer_append(out, text, strlen(text) + 1) : -ENOMEM;
}

int errand_pack(const struct tunnel_message *request, const struct result *result, struct buffer *out)
{
	auto_free char *announcement = request->type == TUNNEL_ANNOUNCE ? tunnel_encode(request) : strdup("");
	char query[64] = "";
	struct error words;

	if (result->capture)
		snprintf(query, sizeof(query), "process=%s",
			 text_at(json_object_get(result->capture->meta, "target"), "identity"));
	error_format(&words, "%s: %s", outcome_names[result->status], result->reason.text);
	return append_string(out, announcement) ?: append_string(out, query) ?: append_string(out, words.text) ?: bundle_write_result(result, out);
}

static const char *take_string(struct reader *in)
{
	return (const char *)reader_take(in, strnlen((const char *)in->at, reader_left(in)) + 1) ?: "";
}

/* A proxy that has lost its route answers 404 too, and that must cost no capture. */
static bool is_from_hub(const struct remote_reply *reply)
{
	auto_json json_t *body = json_loadb((const char *)reply->body.items, reply->body.count, 0, NULL);

	return json_is_string(json_object_get(body, "code"));
}

/* `step` is NULL for the announcement. */
static int call_hub(const struct errand *errand, const char *step, struct remote_call call,
		    struct remote_reply *reply, struct error *error)
{
	char path[sizeof(TUNNEL_REQUESTS_PATH "//baseline") + TUNNEL_ID_SIZE];

	snprintf(path, sizeof(path), TUNNEL_REQUESTS_PATH "/%s/%s", errand->id, step ?: "");
	call.path = step ? path : TUNNEL_REQUESTS_PATH;
	call.timeout_sec = TRANSFER_SEC;
	call.stop_fd = errand->stop_fd;

	int result = remote_call(errand->remote, &call, reply, error)
			     ?: remote_require_success(errand->remote, reply, error);

	switch (reply->status) {
	case 404:
	case 410:
		return is_from_hub(reply) ? UNWANTED : result;
	case 409:
		return SETTLED;
	case 400:
	case 413:
		return REJECTED;
	case 429:
		return -EDQUOT;
	case 500:
		return HUB_FAULT;
	default:
		return result;
	}
}

static int announce(const struct errand *errand, const char *text, struct error *error)
{
	struct remote_call call = { .content_type = "application/json",
				    .body = text,
				    .body_size = strlen(text) };
	auto_reply struct remote_reply reply = {};

	return call_hub(errand, NULL, call, &reply, error);
}

static int push(const struct errand *errand, struct reader bundle, const char *words, struct error *error)
{
	struct remote_call call = { .content_type = BUNDLE_CONTENT_TYPE,
				    .body = bundle.at,
				    .body_size = reader_left(&bundle) };
	auto_reply struct remote_reply reply = {};
	int result = call_hub(errand, "result", call, &reply, error);

	if (result == 0)
		log_line("request %s: %s", errand->id, words);
	return result;
}

static int push_failure(const struct errand *errand, const struct error *reason, struct error *error)
{
	auto_buffer struct buffer bundle = {};
	struct error words;

	if (bundle_write_result(&(struct result){ OUTCOME_FAILED, *reason }, &bundle) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	error_format(&words, "failed: %s", reason->text);
	return push(errand, reader_over(bundle.items, bundle.count), words.text, error);
}

/* A capture is worth keeping even when it cannot be compared: it is the next version's baseline. */
static int add_diff(const struct errand *errand, struct reader spooled, const char *query, struct buffer *out,
		    struct error *words)
{
	struct remote_call call = { .query = query, .reply_size_max = BUNDLE_BASELINE_MAX };
	auto_reply struct remote_reply reply = {};
	int result = call_hub(errand, "baseline", call, &reply, words);
	bool is_hopeless = result == REJECTED || result == -EFBIG ||
			   (result == HUB_FAULT && ++*errand->baseline_failures >= BASELINE_FAILURES_MAX);

	if (result < 0 && !is_hopeless)
		return result;
	result = result
			 ?: appraisal_run(spooled, reader_over(reply.body.items, reply.body.count),
					  errand->stop_fd, out, words);
	if (result == 0 || result == -ECANCELED)
		return result;
	error_format(words, "cannot compare with the prior version: %s", words->text);
	out->count = 0;
	return bundle_excuse_result(spooled.at, reader_left(&spooled), words, out) < 0
		       ? error_set(words, -ENOMEM, "out of memory")
		       : 0;
}

static int push_capture(const struct errand *errand, struct reader spooled, const char *query,
			struct error *error)
{
	auto_buffer struct buffer bundle = {};
	struct error words;
	int result = add_diff(errand, spooled, query, &bundle, error);

	if (result < 0)
		return result;
	error_format(&words, "pushed: %s", error->text);
	result = push(errand, reader_over(bundle.items, bundle.count), words.text, error);
	if (result != REJECTED)
		return result;
	error_format(&words, "the hub would not take the capture: %s", error->text);
	return push_failure(errand, &words, error);
}

static int conclude(const struct errand *errand, int result, const struct error *error)
{
	if (result == SETTLED)
		log_line("request %s: the hub already has its outcome, so the result leaves the spool",
			 errand->id);
	else if (result == UNWANTED || result == REJECTED)
		log_line("request %s: the hub does not want its result, which is dropped: %s", errand->id,
			 error->text);
	else
		return result;
	return 0;
}

int errand_deliver(const struct errand *errand, const struct buffer *packed, struct error *error)
{
	struct reader in = reader_over(packed->items, packed->count);
	const char *announcement = take_string(&in), *query = take_string(&in), *words = take_string(&in);
	int result = *announcement ? announce(errand, announcement, error) : 0;

	if (result == 0)
		result = *query ? push_capture(errand, in, query, error) : push(errand, in, words, error);
	return conclude(errand, result, error);
}

int errand_report_failure(const struct errand *errand, const struct error *reason, struct error *error)
{
	return conclude(errand, push_failure(errand, reason, error), error);
}
