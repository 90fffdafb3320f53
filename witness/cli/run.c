#include "witness/agent/daemon.h"
#include "witness/cli/cli.h"

static int run(int argc, char **argv)
{
	struct error error;

	if (cli_next_option(argc, argv, (const struct option[]){ {} }) != CLI_END)
		return STATUS_USAGE;
	if (optind < argc)
		return cli_bad_usage("unexpected argument '%s'", argv[optind]);
	return daemon_run(&error) < 0 ? cli_fail(&error) : STATUS_DONE;
}

const struct subcommand agent_subcommand = {
	.name = "run",
	.summary = "be the agent that captures listed workloads for a hub, or all the time",
	.help = "usage: witness run\n\n"
		"Runs until SIGTERM, as a user in the group witness. SIGHUP reloads both its files.\n"
		"Its settings are in the environment:\n\n"
		"  RUNNER_TENANT                whose agent this is\n"
		"  RUNNER_INSTANCE_ID           its own name (the host's)\n"
		"  RUNNER_ENROLL_URL            the hub's base URL, as https://\n"
		"  RUNNER_TUNNEL_URL            the same as wss:// (from RUNNER_ENROLL_URL)\n"
		"  RUNNER_BOOTSTRAP_TOKEN_FILE  holds the token that it enrolls with, once\n"
		"  RUNNER_BOOTSTRAP_TOKEN       or the token itself\n"
		"  RUNNER_IDENTITY_DIR          for the key, history and spool (~/.local/state/witness)\n"
		"  RUNNER_PROFILE_TARGETS_FILE  what may be captured (/etc/witness/targets.json)\n"
		"  RUNNER_CONFIG_FILE           JSON settings for continuous mode and its exporters\n"
		"  RUNNER_NODE_NAME             the label node in continuous mode (the host's name)\n"
		"  RUNNER_CAPTURES_PER_HOUR     the most that the hub may ask for (30)\n"
		"  RUNNER_CA_FILE               a private CA to trust, in place of the system's\n\n"
		"  RUNNER_TENANT=acme RUNNER_ENROLL_URL=https://hub.example.com:4747 \\\n"
		"      RUNNER_BOOTSTRAP_TOKEN_FILE=token witness run\n",
	.run = run,
};
