#include "witness/cli/query.h"

#include "witness/formats/moment.h"

#define DEFAULT_RANGE "1h"
#define STEP_SEC_MAX (3650 * 86400)

enum {
	OPTION_HUB = REPORT_OPTIONS_END,
	OPTION_TYPE,
	OPTION_SELECTOR,
	OPTION_FROM,
	OPTION_UNTIL,
	OPTION_OUT,
	OPTION_UPLOAD,
	OPTION_TRACE,
	OPTION_SPAN,
	OPTION_BY,
	OPTION_STEP,
	OPTION_TYPES,
	OPTION_LABELS,
	OPTION_VALUES,
	OPTION_UPLOADS,
};

struct arguments {
	const char *hub, *from, *until;
};

/* Several may be given at once, with commas between. */
static int add_words(json_t **list, char *words)
{
	*list = *list ?: json_array();
	for (char *word; (word = strsep(&words, ", "));)
		if (*word && json_array_append_new(*list, json_string(word)) < 0)
			return cli_bad_usage("'%s' is not UTF-8", word);
	return json_array_size(*list) ? STATUS_DONE : cli_bad_usage("an option's value is empty");
}

static int take_option(struct query *query, struct arguments *arguments, int option)
{
	/* Both in the order of the options. */
	const char **const texts[] = { &arguments->hub,	 &query->type,	    &query->selector,
				       &arguments->from, &arguments->until, &query->out_path };
	json_t **const lists[] = { &query->upload_ids, &query->trace_ids, &query->span_ids,
				   &query->group_by };

	if (option < OPTION_HUB)
		return report_form_take(&query->form, option);
	if (option <= OPTION_OUT) {
		*texts[option - OPTION_HUB] = optarg;
		return STATUS_DONE;
	}
	if (option <= OPTION_BY)
		return add_words(lists[option - OPTION_UPLOAD], optarg);
	if (option == OPTION_STEP)
		return cli_read_duration("step", optarg, STEP_SEC_MAX, &query->step_sec);
	if (query->listing)
		return cli_bad_usage("give only one of --types, --labels, --values and --uploads");
	query->listing = option;
	query->label = optarg;
	return STATUS_DONE;
}

static bool names_ids(const struct query *query)
{
	return query->upload_ids || query->trace_ids || query->span_ids;
}

static bool wants_totals(const struct query *query)
{
	return query->group_by || query->step_sec;
}

static int read_time(const char *option, const char *text, int64_t now_ns, int64_t *ret_ms)
{
	int64_t ns;

	if (!moment_parse(text, now_ns, &ns))
		return cli_bad_usage("--%s cannot be '%s'; it takes " MOMENT_EXAMPLES, option, text);
	*ret_ms = ns / (int64_t)NS_PER_MS;
	return STATUS_DONE;
}

/* With no --until the range is open, so that a sender whose clock runs ahead is not missed. */
static int read_range(struct query *query, const struct arguments *arguments)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	bool takes_all = names_ids(query) || query->listing;
	int status = arguments->until ? read_time("until", arguments->until, now_ns, &query->end_ms) : 0;

	if (status == 0 && arguments->from)
		status = read_time("from", arguments->from, now_ns, &query->start_ms);
	else if (status == 0 && !takes_all)
		status = read_time("from", DEFAULT_RANGE, query->end_ms * (int64_t)NS_PER_MS ?: now_ns,
				   &query->start_ms);
	if (status == 0 && arguments->until && query->start_ms >= query->end_ms)
		return cli_bad_usage("--from must be before --until");
	return status;
}

static int check_combination(const struct query *query, const struct arguments *arguments)
{
	bool shows_profile = !query->listing && !wants_totals(query);

	if (!arguments->hub)
		return cli_bad_usage("give the hub's URL with --hub");
	if (!query->type && !query->listing)
		return cli_bad_usage("give a --type, such as cpu; --types lists those that have data");
	if (query->listing && wants_totals(query))
		return cli_bad_usage("--by and --step do not go with a list");
	if (!shows_profile && (names_ids(query) || query->out_path || query->form.output > REPORT_JSON))
		return cli_bad_usage(
			"--upload, --trace, --span, --out, --folded and --html apply only to a profile");
	return STATUS_DONE;
}

static int open_hub(struct query *query, const char *url)
{
	const char *variable = *(getenv("WITNESS_READ_TOKEN") ?: "") ? "WITNESS_READ_TOKEN" : "WITNESS_TOKEN";

	if (!*(getenv(variable) ?: ""))
		return cli_bad_usage("set WITNESS_TOKEN to a read, member or admin token");
	if (remote_new(url, variable, &query->hub, &query->error) < 0 ||
	    remote_set_token(query->hub, getenv(variable), &query->error) < 0)
		return cli_bad_usage("%s", query->error.text);
	return STATUS_DONE;
}

static int parse_arguments(int argc, char **argv, struct query *query)
{
	static const struct option options[] = {
		{ "hub", required_argument, NULL, OPTION_HUB },
		{ "type", required_argument, NULL, OPTION_TYPE },
		{ "selector", required_argument, NULL, OPTION_SELECTOR },
		{ "from", required_argument, NULL, OPTION_FROM },
		{ "until", required_argument, NULL, OPTION_UNTIL },
		{ "out", required_argument, NULL, OPTION_OUT },
		{ "upload", required_argument, NULL, OPTION_UPLOAD },
		{ "trace", required_argument, NULL, OPTION_TRACE },
		{ "span", required_argument, NULL, OPTION_SPAN },
		{ "by", required_argument, NULL, OPTION_BY },
		{ "step", required_argument, NULL, OPTION_STEP },
		{ "types", no_argument, NULL, OPTION_TYPES },
		{ "labels", no_argument, NULL, OPTION_LABELS },
		{ "values", required_argument, NULL, OPTION_VALUES },
		{ "uploads", no_argument, NULL, OPTION_UPLOADS },
		REPORT_OPTIONS,
		{},
	};
	struct arguments arguments = {};

	for (int option; (option = cli_next_option(argc, argv, options)) != CLI_END;)
		if (take_option(query, &arguments, option) != STATUS_DONE)
			return STATUS_USAGE;
	if (optind < argc)
		return cli_bad_usage(
			"unexpected argument '%s'; a selector goes in single quotes, after --selector",
			argv[optind]);
	return check_combination(query, &arguments) ?: read_range(query, &arguments) ?: open_hub(query, arguments.hub);
}

static int answer(struct query *query)
{
	switch (query->listing) {
	case OPTION_TYPES:
		return query_types(query);
	case OPTION_LABELS:
	case OPTION_VALUES:
		return query_labels(query);
	case OPTION_UPLOADS:
		return query_uploads(query);
	default:
		return wants_totals(query) ? query_totals(query) : query_profile(query);
	}
}

static void query_free(struct query *query)
{
	remote_free(query->hub);
	json_decref(query->upload_ids);
	json_decref(query->trace_ids);
	json_decref(query->span_ids);
	json_decref(query->group_by);
}

static int run(int argc, char **argv)
{
	auto_release(query_free) struct query query = { .selector = "{}" };

	if (parse_arguments(argc, argv, &query) != STATUS_DONE)
		return STATUS_USAGE;
	if ((query.type && query_choose_type(&query) < 0) || answer(&query) < 0)
		return cli_fail(&query.error);
	return STATUS_DONE;
}

const struct subcommand query_subcommand = {
	.name = "query",
	.summary = "merge, total or list the continuous profiles that a hub holds",
	.help = "usage: witness query --hub URL --type TYPE [--selector S] [--from T] [--until T] [OPTION]...\n"
		"       witness query --hub URL (--types | --labels | --values LABEL | --uploads) [OPTION]...\n"
		"\n"
		"WITNESS_TOKEN must be a read, member or admin token.\n"
		"\n"
		"  --type TYPE      an id from --types, or a short name such as cpu or inuse_space\n"
		"  --selector S     as in '{service_name=\"checkout\", env=~\"prod.*\"}', or service_name=checkout\n"
		"  --from T         an hour before the end; for a list or an id, the beginning\n"
		"  --until T        now. T is like 2h, now-2h, 03:12, 'yesterday 03:12', 2026-05-01T03:12Z\n"
		"  --upload ID, --trace ID, --span ID    only those samples; each may be repeated\n"
		"\n"
		"The merged profile is shown as by 'witness report', with --top N, --json, --folded or --html FILE.\n"
		"  --out FILE       save it as pprof instead\n"
		"  --by LABEL       print totals for each value of the label\n"
		"  --step TIME      print totals over time\n"
		"\n"
		"Lists and totals take --json, and --top N.\n"
		"\n"
		"  witness query --hub https://hub.example --type cpu --by service_name\n"
		"  witness query --hub https://hub.example --type cpu --selector service_name=checkout \\\n"
		"      --from 03:10 --until 03:15\n",
	.run = run,
};
