#include "witness/export/push.h"

#include <stdio.h>

#include "witness/cli/cli.h"
#include "witness/export/upload.h"

#define HEADERS_MAX 16

struct push_options {
	const char *url, *user, *headers[HEADERS_MAX];
	size_t header_count;
	enum dialect_id dialect;
};

static int read_type(const char *name, enum dialect_id *ret)
{
	int dialect = dialect_find(name);

	if (dialect < 0)
		return cli_bad_usage("--type must be hub, pyroscope, parca or otlp, not '%s'", name);
	*ret = dialect;
	return STATUS_DONE;
}

static int read_options(int argc, char **argv, struct push_options *options)
{
	static const struct option known[] = { { "to", required_argument, NULL, 't' },
					       { "type", required_argument, NULL, 'y' },
					       { "user", required_argument, NULL, 'u' },
					       { "header", required_argument, NULL, 'H' },
					       {} };

	for (int option; (option = cli_next_option(argc, argv, known)) != CLI_END;) {
		if (option == CLI_REFUSED || (option == 'y' && read_type(optarg, &options->dialect)))
			return STATUS_USAGE;
		if (option == 'H' && (!strchr(optarg, ':') || options->header_count == HEADERS_MAX))
			return cli_bad_usage("--header takes 'NAME: VALUE', at most %d times", HEADERS_MAX);
		if (option == 'H')
			options->headers[options->header_count++] = optarg;
		options->url = option == 't' ? optarg : options->url;
		options->user = option == 'u' ? optarg : options->user;
	}
	if (!options->url)
		return cli_bad_usage("--to is missing");
	return optind + 1 == argc ? STATUS_DONE : cli_bad_usage("give one folder");
}

static int add_header(struct remote *remote, const char *line, struct error *error)
{
	const char *colon = strchrnul(line, ':');
	auto_free char *name = strndup(line, colon - line);

	return remote_add_header(remote, name ?: "", colon + 1 + strspn(colon + 1, " "), error);
}

/* Also says who receives, which a token of another tenant changes as much as another URL does. */
static int connect_to(const struct push_options *options, struct remote **remote, FILE *receiver,
		      struct error *error)
{
	int result = push_open(options->url, remote, error);

	fprintf(receiver, "%s\n%s\n%s\n", options->url, options->user ?: "", getenv("WITNESS_TOKEN") ?: "");
	if (result == 0 && options->user)
		result = remote_set_user(*remote, options->user, error);
	for (size_t i = 0; result == 0 && i < options->header_count; i++) {
		fprintf(receiver, "%s\n", options->headers[i]);
		result = add_header(*remote, options->headers[i], error);
	}
	fclose(receiver);
	return result;
}

static int run(int argc, char **argv)
{
	auto_release(remote_freep) struct remote *remote = NULL;
	struct push_options options = { .dialect = DIALECT_PYROSCOPE };
	auto_free char *receiver = NULL;
	struct error error;
	size_t size;

	if (read_options(argc, argv, &options))
		return STATUS_USAGE;

	FILE *description = open_memstream(&receiver, &size);

	if (!description)
		return STATUS_FAILED;
	if (connect_to(&options, &remote, description, &error) < 0)
		return cli_bad_usage("%s", error.text);

	struct folder_upload upload = { argv[optind], remote, options.dialect, receiver };
	int result = folder_upload_run(&upload, &error);

	if (result == 0 || upload.sent)
		printf("%zu sent, %zu sent before, %zu failed\n", upload.sent, upload.sent_before,
		       upload.failed);
	if (result < 0)
		return cli_fail(&error);
	return upload.failed ? STATUS_FAILED : STATUS_DONE;
}

const struct subcommand push_subcommand = {
	.name = "push",
	.summary = "upload the profiles that a folder exporter kept",
	.help = "usage: witness push --to URL [--type TYPE] [--user NAME] [--header 'NAME: VALUE']... DIR\n\n"
		"Uploads every profile of DIR that this server has not stored yet. The profiles stay.\n\n"
		"  --to URL       the server's base URL\n"
		"  --type TYPE    hub (the default), pyroscope, parca or otlp\n"
		"  --user NAME    send WITNESS_TOKEN as this user's password, not as a bearer token\n"
		"  --header LINE  one more header, such as 'X-Scope-OrgID: shop'\n\n"
		"example: WITNESS_TOKEN=$(cat ingest-token) witness push --to https://hub.example.com profiles\n",
	.run = run,
};
