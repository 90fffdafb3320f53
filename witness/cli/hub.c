#include <sodium.h>

#include "witness/cli/cli.h"
#include "witness/cli/hub_admin.h"
#include "witness/hub/service.h"

#define DEFAULT_ADDRESS "127.0.0.1:4747"
#define SERVING (TAKES(LISTEN) | TAKES(TLS_CERT) | TAKES(TLS_KEY) | TAKES(PLAIN_HTTP) | TAKES(HOST_NAME))

static int serve(const struct hub_options *options)
{
	struct service_settings settings = { .data_dir = options->data_dir,
					     .certificate_path = options->values[OPTION_TLS_CERT],
					     .key_path = options->values[OPTION_TLS_KEY],
					     .allows_plain_http = options->values[OPTION_PLAIN_HTTP],
					     .host_names = options->host_names };
	struct error error;

	if (hub_options_check(options, SERVING, "witness hub") != 0)
		return STATUS_USAGE;
	if (listener_parse(options->values[OPTION_LISTEN] ?: DEFAULT_ADDRESS, &settings.address, &error) < 0)
		return cli_bad_usage("--listen: %s", error.text);
	if (!settings.certificate_path != !settings.key_path)
		return cli_bad_usage("--tls-cert and --tls-key go together");
	if (settings.key_path && settings.allows_plain_http)
		return cli_bad_usage("--plain-http does not go with a certificate");
	return service_run(&settings, &error) < 0 ? cli_fail(&error) : STATUS_DONE;
}

static int run(int argc, char **argv)
{
	struct hub_options options = {};

	if (hub_options_parse(argc, argv, &options) != 0)
		return STATUS_USAGE;
	if (sodium_init() < 0)
		return cli_fail(&(struct error){ "there is no source of random numbers" });
	return *options.words ? hub_admin_run(&options) : serve(&options);
}

const struct subcommand hub_subcommand = {
	.name = "hub",
	.summary = "take requests for captures and hand them to agents; look after tenants and tokens",
	.help = "usage: witness hub [--listen HOST:PORT] [--tls-cert FILE --tls-key FILE] [OPTION]...\n"
		"       witness hub COMMAND [OPTION]...\n\n"
		"  --data-dir DIR      where its data is: /var/lib/witness-hub for root or when that exists,\n"
		"                      else ~/.local/state/witness/hub\n"
		"  --listen HOST:PORT  (" DEFAULT_ADDRESS ")\n"
		"  --tls-cert FILE     serve HTTPS with this PEM chain...\n"
		"  --tls-key FILE      ...and this key\n"
		"  --plain-http        listen beyond loopback without TLS, behind a proxy that does it\n"
		"  --host-name NAME    a name that agents dial, and must have signed; may be repeated (any)\n\n"
		"These commands work while the hub runs. Where there are several tenants, say --tenant NAME.\n"
		"Lists take --json. A TIME is like 90s, 30m, 12h or 7d.\n\n"
		"  init NAME           add and enable a tenant, and print a bootstrap and an admin token\n"
		"  tenant (add | enable | disable) NAME\n"
		"  tenant set NAME [--rate PER_HOUR] [--request-expiry TIME] [--storage MIB]\n"
		"  tenant list\n"
		"  token add --kind KIND --name LABEL [--expires TIME] [--uses N]\n"
		"                      print a new token: bootstrap, capture, ingest, read, member or admin\n"
		"  token list\n"
		"  token revoke (ID | LABEL)\n"
		"  agent list\n"
		"  agent revoke (ID | INSTANCE)\n"
		"  webhook set URL     post each outcome there, and print the secret that signs it\n"
		"  webhook (show | remove)\n"
		"  profiles set [--retention (TIME | default) [--service NAME]] [--max-series N] [--max-disk MIB]\n"
		"  profiles show       how long uploads are kept, and how much of the limits they use\n"
		"  backup DIR          copy all data into a new folder, which serves as a --data-dir\n"
		"  audit [--limit N]   who changed what, newest first (100)\n"
		"  routes              every route, with the kinds of token that it takes\n\n"
		"  witness hub init acme\n"
		"  witness hub\n",
	.run = run,
};
