#include <poll.h>

#include "common/text.h"
#include "witness/cli/cli.h"
#include "witness/diff/diff.h"
#include "witness/diff/fields.h"
#include "witness/export/remote.h"
#include "witness/formats/summary.h"
#include "witness/hub/tokens.h"
#include "witness/tunnel/message.h"

#define CAPTURES_PATH "/api/profiling/captures"
#define ASK_TOKEN "WITNESS_TOKEN"
#define READ_TOKEN "WITNESS_READ_TOKEN"
#define DEFAULT_TIMEOUT_SEC 1800
#define TIMEOUT_SEC_MAX (7 * 86400)
#define FIRST_PAUSE_MS 50
#define PAUSE_MS_MAX 1000
#define CALL_SEC_MAX 30
#define OUTCOME_SIZE_MAX (16 * MIB)

struct request {
	const char *hub;
	json_t *order;
	int64_t timeout_sec;
	bool waits, json, fails_on_regression;
	struct remote *asker, *reader;
};

static void request_release(struct request *request)
{
	json_decref(request->order);
	remote_free(request->asker);
	remote_free(request->reader);
}

/* An empty value is most often a shell variable that was never set. */
static int read_text(struct request *request, const char *name, bool may_be_empty)
{
	if (!*optarg && !may_be_empty)
		return cli_bad_usage("--%s is empty", name);
	if (json_object_set_new(request->order, name, json_string(optarg)) < 0)
		return cli_bad_usage("--%s is not UTF-8", name);
	return 0;
}

static int read_seconds(struct request *request, const char *name, const char *field, int lowest, int highest)
{
	int64_t seconds;

	if (text_to_integer(optarg, lowest, highest, &seconds) < 0)
		return cli_bad_usage("--%s must be a whole number of seconds from %d to %d, not '%s'", name,
				     lowest, highest, optarg);
	return json_object_set_new(request->order, field, json_integer(seconds)) < 0 ? STATUS_FAILED : 0;
}

static int read_option(struct request *request, int option)
{
	switch (option) {
	case 'h':
		request->hub = optarg;
		return 0;
	case 'w':
		return read_text(request, "workload", false);
	case 'v':
		return read_text(request, "version", false);
	case 'e':
		return read_text(request, "env", true);
	case 'k':
		if (!equals(optarg, "head") && !equals(optarg, "replicate"))
			return cli_bad_usage("--kind must be head or replicate, not '%s'", optarg);
		return read_text(request, "kind", false);
	case 'd':
		return read_seconds(request, "duration", "duration_sec", TUNNEL_DURATION_SEC_MIN,
				    TUNNEL_DURATION_SEC_MAX);
	case 'u':
		return read_seconds(request, "warmup", "warmup_sec", 0, TUNNEL_WARMUP_SEC_MAX);
	case 'j':
		request->json = true;
		return 0;
	case 't':
		request->waits = true;
		return cli_read_duration("timeout", optarg, TIMEOUT_SEC_MAX, &request->timeout_sec);
	case 'f':
	case 'W':
		request->fails_on_regression |= option == 'f';
		request->waits = true;
		return 0;
	default:
		return STATUS_USAGE;
	}
}

static int read_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "hub", required_argument, NULL, 'h' },
		{ "workload", required_argument, NULL, 'w' },
		{ "version", required_argument, NULL, 'v' },
		{ "env", required_argument, NULL, 'e' },
		{ "kind", required_argument, NULL, 'k' },
		{ "duration", required_argument, NULL, 'd' },
		{ "warmup", required_argument, NULL, 'u' },
		{ "wait", no_argument, NULL, 'W' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ "fail-on-regression", no_argument, NULL, 'f' },
		{},
	};

	for (int option; (option = cli_next_option(argc, argv, options)) != CLI_END;)
		if (read_option(request, option) != 0)
			return STATUS_USAGE;
	if (optind < argc)
		return cli_bad_usage("unexpected argument '%s'", argv[optind]);
	if (!request->hub || !*text_at(request->order, "workload") || !*text_at(request->order, "version"))
		return cli_bad_usage("--hub, --workload and --version are needed");
	return 0;
}

static const char *token_in(const char *variable)
{
	const char *token = getenv(variable) ?: "";

	return token[strspn(token, " \t\r\n")] ? token : NULL;
}

static int open_remote(const char *url, const char *variable, struct remote **remote)
{
	struct error error;

	if (!token_in(variable))
		return cli_bad_usage("%s is not set", variable);
	if (remote_new(url, variable, remote, &error) < 0 ||
	    remote_set_token(*remote, token_in(variable), &error) < 0)
		return cli_bad_usage("%s", error.text);
	return 0;
}

static int open_remotes(struct request *request)
{
	int status = open_remote(request->hub, ASK_TOKEN, &request->asker);

	if (status != 0 || !request->waits)
		return status;
	if (!token_in(READ_TOKEN) && strstr(token_in(ASK_TOKEN), token_kinds[TOKEN_CAPTURE].prefix))
		return cli_bad_usage(ASK_TOKEN " can only ask; to wait for the outcome, set " READ_TOKEN
					       " to a read token");
	return open_remote(request->hub, token_in(READ_TOKEN) ? READ_TOKEN : ASK_TOKEN, &request->reader);
}

/* -EAGAIN when the hub is away or in trouble, and -EINVAL when it finds fault with the body. */
static int call_hub(struct remote *remote, const struct remote_call *call, const char *wanted_key,
		    json_t **ret, struct error *error)
{
	auto_reply struct remote_reply reply = {};

	if (remote_call(remote, call, &reply, error) < 0)
		return -EAGAIN;
	if (remote_require_success(remote, &reply, error) < 0)
		return reply.status >= 500 ? -EAGAIN : reply.status == 400 ? -EINVAL : -EIO;

	auto_json json_t *body = json_loadb((const char *)reply.body.items, reply.body.count, 0, NULL);

	if (!*text_at(body, wanted_key))
		return error_set(error, -EBADMSG, "%s does not answer like a hub", remote_origin(remote));
	*ret = take_pointer(body);
	return 0;
}

/* Before asking, so that a bad token costs no capture. */
static int check_reader(const struct request *request, struct error *error)
{
	auto_json json_t *identity = NULL;
	int result = call_hub(request->reader, &(struct remote_call){ "/api/whoami", .stop_fd = -1 }, "kind",
			      &identity, error);

	if (result == -EIO && token_in(READ_TOKEN))
		error_format(error, READ_TOKEN ": %s", error->text);
	return result;
}

static int ask(const struct request *request, json_t **ret, struct error *error)
{
	auto_free char *body = json_dumps(request->order, JSON_COMPACT);

	if (!body)
		return error_set(error, -ENOMEM, "out of memory");
	return call_hub(request->asker,
			&(struct remote_call){ CAPTURES_PATH, NULL, "application/json", body, strlen(body),
					       .stop_fd = -1 },
			"request_id", ret, error);
}

static bool is_open(const json_t *outcome)
{
	return equals(text_at(outcome, "status"), "queued") || equals(text_at(outcome, "status"), "running");
}

/* Tells each change once. A hub that is away gives other words each time, and is one change. */
static void tell(struct error *told, const struct error *news)
{
	if (!equals(told->text, news->text) &&
	    !(starts_with(told->text, "the hub") && starts_with(news->text, "the hub")))
		log_line("%s", news->text);
	*told = *news;
}

static int await_outcome(const struct request *request, const char *id, json_t **ret, struct error *error)
{
	uint64_t end_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS + request->timeout_sec * 1000, now_ms;
	struct error told = { "it is queued" }, news;
	char path[sizeof(CAPTURES_PATH) + TUNNEL_ID_SIZE];
	struct remote_call call = { path, .reply_size_max = OUTCOME_SIZE_MAX, .stop_fd = -1 };

	snprintf(path, sizeof(path), CAPTURES_PATH "/%s", id);
	for (uint64_t pause_ms = FIRST_PAUSE_MS; (now_ms = clock_ns(CLOCK_MONOTONIC) / NS_PER_MS) < end_ms;
	     pause_ms = MIN(2 * pause_ms, PAUSE_MS_MAX)) {
		auto_json json_t *outcome = NULL;

		poll(NULL, 0, MIN(pause_ms, end_ms - now_ms));
		call.timeout_sec = MIN(CALL_SEC_MAX, (end_ms - now_ms) / 1000 + 1);

		int result = call_hub(request->reader, &call, "status", &outcome, error);

		if (result != -EAGAIN && !is_open(outcome)) {
			*ret = take_pointer(outcome);
			return result;
		}
		if (outcome)
			error_format(&news, "it is %s%s%s", text_at(outcome, "status"),
				     *text_at(outcome, "instance") ? " on " : "",
				     text_at(outcome, "instance"));
		else
			error_format(&news, "the hub cannot be reached: %s", error->text);
		tell(&told, &news);
	}
	return error_set(error, -ETIMEDOUT, "request %s has no outcome after %lld s; %s", id,
			 (long long)request->timeout_sec, told.text);
}

static int conclude(const struct request *request, const json_t *outcome)
{
	const json_t *diff = json_object_get(outcome, "diff");
	const char *status = text_at(outcome, "status"), *reason = text_at(outcome, "reason");
	bool is_pushed = equals(status, "pushed");

	if (request->json) {
		cli_print_json(outcome);
	} else if (json_is_object(diff)) {
		diff_print_text(diff, stdout);
		summary_print_missing(&(struct capture){ .meta = json_object_get(outcome, "capture") },
				      stdout);
	}
	fflush(stdout);
	if (equals(status, "nothing_to_push")) {
		log_line("nothing to push from %s%s%s", text_at(outcome, "instance"), *reason ? ": " : "",
			 reason);
		return STATUS_DONE;
	}
	/* A gate must not pass on a comparison that was due and was not made. */
	if (!is_pushed || (*reason && !json_is_object(diff))) {
		log_line("%s: %s", is_pushed ? "stored, but not compared" : "the request has failed", reason);
		return STATUS_FAILED;
	}
	if (!json_is_object(diff))
		log_line("stored as version %s; there is no prior version to compare with",
			 text_at(outcome, "version"));
	return request->fails_on_regression && diff_is_regression(diff) ? STATUS_REGRESSION : STATUS_DONE;
}

static int run(int argc, char **argv)
{
	auto_release(request_release) struct request request = { .order = json_object(),
								 .timeout_sec = DEFAULT_TIMEOUT_SEC };
	auto_json json_t *receipt = NULL;
	auto_json json_t *outcome = NULL;
	struct error error;

	if (read_options(argc, argv, &request) != 0 || open_remotes(&request) != 0)
		return STATUS_USAGE;

	int result = (request.waits ? check_reader(&request, &error) : 0) ?: ask(&request, &receipt, &error);

	if (result < 0)
		return result == -EINVAL ? cli_bad_usage("%s", error.text) : cli_fail(&error);

	char id[TUNNEL_ID_SIZE];

	text_clean(id, sizeof(id), text_at(receipt, "request_id"), strlen(text_at(receipt, "request_id")));
	log_line(json_is_true(json_object_get(receipt, "deduped"))
			 ? "an equal request, %s, is already under way"
			 : "request %s is queued",
		 id);
	if (request.waits)
		return await_outcome(&request, id, &outcome, &error) < 0 ? cli_fail(&error)
									 : conclude(&request, outcome);
	if (request.json)
		cli_print_json(receipt);
	else
		puts(id);
	return STATUS_DONE;
}

const struct subcommand request_subcommand = {
	.name = "request",
	.summary = "ask a hub for a capture, and wait for the verdict",
	.help = "usage: witness request --hub URL --workload NAME --version V [OPTION]...\n\n"
		"  --env E               versions are compared within one environment\n"
		"  --kind head|replicate a replicate repeats a version against the same baseline (head)\n"
		"  --duration SEC        the length of the window, from 5 to 300 (60)\n"
		"  --warmup SEC          the agent waits this long before the window, up to 60 (5)\n"
		"  --wait                wait for the outcome and print the verdict, not the request's id\n"
		"  --timeout TIME        wait this long at most, as in 90s or 10m (30m)\n"
		"  --json                print the hub's answer as JSON\n"
		"  --fail-on-regression  wait, and exit with status 3 when the verdict is 'regressed'\n\n"
		"WITNESS_TOKEN asks. When it is a capture token, waiting needs WITNESS_READ_TOKEN too.\n"
		"RUNNER_CA_FILE names a private CA.\n\n"
		"  witness request --hub https://hub.example:4747 --workload checkout-api --version 1.4.2 \\\n"
		"      --env prod --fail-on-regression\n",
	.run = run,
};
