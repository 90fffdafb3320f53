#include "witness/cli/hub_admin.h"

#include <grp.h>
#include <sys/stat.h>

#include "witness/cli/cli.h"
#include "witness/cli/columns.h"
#include "witness/diff/fields.h"
#include "witness/hub/admission.h"
#include "witness/hub/agents.h"
#include "witness/hub/profiles/settings.h"
#include "witness/hub/tenants.h"
#include "witness/hub/webhooks.h"
#include "witness/store/backup.h"

#define AUDIT_ROWS 100
#define AUDIT_ROWS_MAX 1000000
#define DISK_MIB_MAX INT32_MAX
#define COLUMNS(...) ((const struct column[]){ __VA_ARGS__, {} })

struct admin {
	const struct hub_options *options;
	const char *operand;
	sqlite3 *db;
	struct actor actor;
	char tenant[TENANT_NAME_MAX + 1];
	struct error error;
};

enum scope {
	SCOPE_NOTHING,	  /* it needs no data */
	SCOPE_HUB,	  /* it needs no tenant */
	SCOPE_NEW_TENANT, /* the operand names one to add */
	SCOPE_TENANT,	  /* the operand names one, or else --tenant does */
};

struct command {
	const char *noun, *verb;
	const char *operand; /* what to call it, or NULL when there is none */
	enum scope scope;
	unsigned int options;
	/* Returns 0, a negative errno with `error` set, or an exit status that it has explained. */
	int (*run)(struct admin *admin);
};

/* Takes the reference. */
static int show(const struct admin *admin, json_t *rows, const struct column *columns)
{
	if (admin->options->values[OPTION_JSON])
		cli_print_json(rows);
	else
		columns_print(rows, columns);
	json_decref(rows);
	return 0;
}

static int add_tenant(struct admin *admin)
{
	int result = tenants_add(admin->db, admin->actor, &admin->error);

	if (result == 0)
		log_line("added; 'witness hub tenant enable %s' lets it enroll agents and ask for captures",
			 admin->actor.tenant);
	return result;
}

static int enable_tenant(struct admin *admin)
{
	return tenants_enable(admin->db, admin->actor, true, &admin->error);
}

static int disable_tenant(struct admin *admin)
{
	return tenants_enable(admin->db, admin->actor, false, &admin->error);
}

static int set_tenant(struct admin *admin)
{
	static const enum hub_option options[TENANT_SETTING_COUNT] = { [TENANT_RATE] = OPTION_RATE,
								       [TENANT_EXPIRY] = OPTION_EXPIRY,
								       [TENANT_STORAGE] = OPTION_STORAGE };
	int64_t values[TENANT_SETTING_COUNT] = {}, any = 0;
	int result = 0;

	for (size_t i = 0; result == 0 && i < TENANT_SETTING_COUNT; i++) {
		result = (i == TENANT_EXPIRY ? hub_options_duration : hub_options_number)(
			admin->options, options[i], tenant_settings[i].highest, &values[i]);
		any |= values[i];
	}
	if (result == 0 && !any)
		return cli_bad_usage("say what to set");
	for (size_t i = 0; result == 0 && i < TENANT_SETTING_COUNT; i++)
		result = values[i] ? tenants_set(admin->db, admin->actor, i, values[i], &admin->error) : 0;
	return result;
}

static int list_tenants(struct admin *admin)
{
	json_t *rows;

	return tenants_list(admin->db, &rows, &admin->error)
		       ?: show(admin, rows,
			       COLUMNS({ "NAME", "name" }, { "ENABLED", "enabled" }, { "PER_HOUR", "rate" },
				       { "REQUEST_EXPIRY_SEC", "expiry_sec" },
				       { "STORAGE_MIB", "storage_mib" }, { "CREATED", "created_at" }));
}

static int print_new_token(struct admin *admin, const char *prefix, const struct token_order *order)
{
	auto_json json_t *token = NULL;
	int result = tokens_add(admin->db, admin->actor, order, &token, &admin->error);

	if (result < 0)
		return result;
	printf("%s%s\n", prefix, text_at(token, "token"));
	if (*text_at(token, "expires_at"))
		log_line("the %s token expires at %s", order->kind, text_at(token, "expires_at"));
	return 0;
}

static int init(struct admin *admin)
{
	int result = tenants_add(admin->db, admin->actor, &admin->error) ?: enable_tenant(admin);

	if (result < 0)
		return result;
	printf("RUNNER_TENANT=%s\n", admin->actor.tenant);
	return print_new_token(
		       admin, "RUNNER_BOOTSTRAP_TOKEN=", &(struct token_order){ "bootstrap", "first-agents" })
		       ?: print_new_token(admin,
					  "WITNESS_TOKEN=", &(struct token_order){ "admin", "first-admin" });
}

static int add_token(struct admin *admin)
{
	const struct hub_options *options = admin->options;
	const char *kind = options->values[OPTION_KIND], *name = options->values[OPTION_NAME];
	int64_t life_sec = 0, max_uses = 0;

	if (!kind || !name)
		return cli_bad_usage("'token add' needs --kind and --name");

	int status = hub_options_duration(options, OPTION_EXPIRES, TOKEN_LIFE_SEC_MAX, &life_sec);

	status = status ?: hub_options_number(options, OPTION_USES, TOKEN_USES_MAX, &max_uses);
	return status ?: print_new_token(admin, "", &(struct token_order){ kind, name, life_sec, max_uses });
}

static int list_tokens(struct admin *admin)
{
	json_t *rows;

	return tokens_list(admin->db, admin->actor.tenant, &rows, &admin->error)
		       ?: show(admin, rows,
			       COLUMNS({ "ID", "id" }, { "NAME", "name" }, { "KIND", "kind" },
				       { "STATE", "state" }, { "CREATED", "created_at" },
				       { "EXPIRES", "expires_at" }, { "USES", "uses" },
				       { "OF", "max_uses" }));
}

static int revoke_token(struct admin *admin)
{
	return tokens_revoke(admin->db, admin->actor, admin->operand, &admin->error);
}

static int list_agents(struct admin *admin)
{
	json_t *rows;

	return agents_list(admin->db, admin->actor.tenant, &rows, &admin->error)
		       ?: show(admin, rows,
			       COLUMNS({ "ID", "id" }, { "INSTANCE", "instance" }, { "STATE", "state" },
				       { "SINCE", "last_seen_at" }, { "VERSION", "version" },
				       { "ENROLLED", "enrolled_at" }, { "WITH", "enrolled_by" }));
}

static int revoke_agent(struct admin *admin)
{
	return agents_revoke(admin->db, admin->actor, admin->operand, &admin->error);
}

static int set_webhook(struct admin *admin)
{
	auto_json json_t *webhook = NULL;
	int result = webhooks_set(admin->db, admin->actor, admin->operand, &webhook, &admin->error);

	if (result == 0)
		puts(text_at(webhook, "secret"));
	return result;
}

static int show_webhook(struct admin *admin)
{
	json_t *webhook;

	return webhooks_get(admin->db, admin->actor.tenant, &webhook, &admin->error)
		       ?: show(admin, json_pack("[o]", webhook),
			       COLUMNS({ "ORIGIN", "origin" }, { "BY_OPERATOR", "by_operator" },
				       { "WAITING", "waiting" }, { "LAST_ERROR", "last_error" }));
}

static int remove_webhook(struct admin *admin)
{
	return webhooks_remove(admin->db, admin->actor, &admin->error);
}

static int set_profiles(struct admin *admin)
{
	const struct hub_options *options = admin->options;
	const char *retention = options->values[OPTION_RETENTION], *service = options->values[OPTION_SERVICE];
	int64_t seconds = 0, series_max = 0, disk_mib = 0;
	auto_sql struct sql sql = {};
	int result = hub_options_number(options, OPTION_MAX_SERIES, INT32_MAX, &series_max)
			     ?: hub_options_number(options, OPTION_MAX_DISK, DISK_MIB_MAX, &disk_mib);

	/* Whoever types 30 means days, and would lose everything to seconds. */
	if (result == 0 && retention && !retention[strspn(retention, "0123456789")])
		return cli_bad_usage("--retention needs a unit, as in %sd", retention);
	if (result == 0 && retention && !equals(retention, "default"))
		result = hub_options_duration(options, OPTION_RETENTION, RETENTION_SEC_MAX, &seconds);
	if (result == 0 && !retention && !series_max && !disk_mib)
		return cli_bad_usage("say what to set");
	if (result == 0 && service && (series_max || disk_mib))
		return cli_bad_usage("--service goes only with --retention");
	result = result ?: sql_open(&sql, options->data_dir, &admin->error);
	if (result == 0 && retention)
		result = profiles_set_retention(admin->db, &sql, admin->actor, service, seconds);
	if (result == 0 && (series_max || disk_mib))
		result = profiles_set_limits(admin->db, &sql, admin->actor, series_max, disk_mib);
	return result;
}

static int show_profiles(struct admin *admin)
{
	auto_sql struct sql sql = {};
	auto_json json_t *settings = NULL;
	const char *service;
	json_t *seconds;
	int result = sql_open(&sql, admin->options->data_dir, &admin->error)
			     ?: settings_describe(&sql, admin->actor.tenant, &settings);

	if (result == 0 && admin->options->values[OPTION_JSON])
		cli_print_json(settings);
	if (result < 0 || admin->options->values[OPTION_JSON])
		return result;
	printf("series     %.0f of %.0f\ndisk       %.1f of %.0f MiB\nretention  %g days\n",
	       number_at(settings, "series"), number_at(settings, "series_max"),
	       number_at(settings, "bytes") / MIB, number_at(settings, "bytes_max") / MIB,
	       number_at(settings, "retention_sec") / 86400);
	json_object_foreach(json_object_get(settings, "service_retention_sec"), service, seconds)
		printf("           %g days for %s\n", json_number_value(seconds) / 86400, service);
	return 0;
}

static int back_up(struct admin *admin)
{
	return backup_databases(admin->options->data_dir, admin->operand, &admin->error);
}

static int list_audit(struct admin *admin)
{
	int64_t limit = AUDIT_ROWS;
	json_t *rows;
	int result = hub_options_number(admin->options, OPTION_LIMIT, AUDIT_ROWS_MAX, &limit);

	result = result ?: audit_list(admin->db, admin->actor.tenant, INT64_MAX, limit, &rows, &admin->error);
	return result
		       ?: show(admin, rows,
			       COLUMNS({ "TIME", "at" }, { "ACTOR", "actor" }, { "ACTION", "action" },
				       { "DETAIL", "detail" }));
}

static int list_routes(struct admin *admin)
{
	return show(admin, admission_list_routes(),
		    COLUMNS({ "METHOD", "method" }, { "PATH", "path" }, { "TOKENS", "tokens" }));
}

static const struct command commands[] = {
	{ "init", NULL, "NAME", SCOPE_NEW_TENANT, 0, init },
	{ "tenant", "add", "NAME", SCOPE_NEW_TENANT, 0, add_tenant },
	{ "tenant", "enable", "NAME", SCOPE_TENANT, 0, enable_tenant },
	{ "tenant", "disable", "NAME", SCOPE_TENANT, 0, disable_tenant },
	{ "tenant", "set", "NAME", SCOPE_TENANT, TAKES(RATE) | TAKES(EXPIRY) | TAKES(STORAGE), set_tenant },
	{ "tenant", "list", NULL, SCOPE_HUB, TAKES(JSON), list_tenants },
	{ "token", "add", NULL, SCOPE_TENANT,
	  TAKES(TENANT) | TAKES(KIND) | TAKES(NAME) | TAKES(EXPIRES) | TAKES(USES), add_token },
	{ "token", "list", NULL, SCOPE_TENANT, TAKES(TENANT) | TAKES(JSON), list_tokens },
	{ "token", "revoke", "ID or LABEL", SCOPE_TENANT, TAKES(TENANT) | TAKES(NAME), revoke_token },
	{ "agent", "list", NULL, SCOPE_TENANT, TAKES(TENANT) | TAKES(JSON), list_agents },
	{ "agent", "revoke", "ID or INSTANCE", SCOPE_TENANT, TAKES(TENANT), revoke_agent },
	{ "webhook", "set", "URL", SCOPE_TENANT, TAKES(TENANT), set_webhook },
	{ "webhook", "show", NULL, SCOPE_TENANT, TAKES(TENANT) | TAKES(JSON), show_webhook },
	{ "webhook", "remove", NULL, SCOPE_TENANT, TAKES(TENANT), remove_webhook },
	{ "profiles", "set", NULL, SCOPE_TENANT,
	  TAKES(TENANT) | TAKES(RETENTION) | TAKES(SERVICE) | TAKES(MAX_SERIES) | TAKES(MAX_DISK),
	  set_profiles },
	{ "profiles", "show", NULL, SCOPE_TENANT, TAKES(TENANT) | TAKES(JSON), show_profiles },
	{ "backup", NULL, "DIR", SCOPE_HUB, 0, back_up },
	{ "audit", NULL, NULL, SCOPE_TENANT, TAKES(TENANT) | TAKES(LIMIT) | TAKES(JSON), list_audit },
	{ "routes", NULL, NULL, SCOPE_NOTHING, TAKES(JSON), list_routes },
};

static const struct command *find_command(char *const *words)
{
	struct error verbs = { "" };

	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands); command++) {
		if (!equals(command->noun, words[0]))
			continue;
		if (!command->verb || equals(command->verb, words[1] ?: ""))
			return command;
		error_format(&verbs, "%s%s%s", verbs.text, *verbs.text ? ", " : "", command->verb);
	}
	if (*verbs.text)
		cli_bad_usage("'%s' is followed by one of: %s", words[0], verbs.text);
	else
		cli_bad_usage("unknown command '%s'", words[0]);
	return NULL;
}

static int read_operand(const struct command *command, struct admin *admin)
{
	const struct hub_options *options = admin->options;
	char *const *rest = options->words + (command->verb ? 2 : 1);
	char title[64];

	snprintf(title, sizeof(title), "%s%s%s", command->noun, command->verb ? " " : "",
		 command->verb ?: "");
	if (hub_options_check(options, command->options, title) != 0)
		return STATUS_USAGE;
	if (command->operand)
		admin->operand = options->values[OPTION_NAME] ?: *rest ? *rest++ : NULL;
	if (command->operand && !admin->operand)
		return cli_bad_usage("'%s' needs its %s", title, command->operand);
	return *rest ? cli_bad_usage("unexpected argument '%s'", *rest) : 0;
}

/* A file that root made there would shut the hub out. */
static int become_owner(const char *directory, struct error *error)
{
	struct stat st;

	if (geteuid() != 0 || stat(directory, &st) < 0 || st.st_uid == 0)
		return 0;
	if (setgroups(0, NULL) < 0 || setgid(st.st_gid) < 0 || setuid(st.st_uid) < 0)
		return error_set(error, -errno, "cannot become the owner of %s: %m", directory);
	return 0;
}

static int open_data(const struct command *command, struct admin *admin)
{
	const char *directory = admin->options->data_dir;
	int result = become_owner(directory, &admin->error);

	if (result == 0 && command->scope != SCOPE_NEW_TENANT && !control_exists(directory))
		return error_set(
			&admin->error, -ENOENT,
			"%s holds no hub's data; give --data-dir, or begin with 'witness hub init NAME'",
			directory);
	return result ?: control_open(directory, &admin->db, &admin->error);
}

static int choose_tenant(const struct command *command, struct admin *admin)
{
	auto_json json_t *tenants = NULL;

	admin->actor.tenant =
		command->options & TAKES(TENANT) ? admin->options->values[OPTION_TENANT] : admin->operand;
	if (command->scope != SCOPE_TENANT)
		return 0;
	if (admin->actor.tenant)
		return tenants_get(admin->db, admin->actor.tenant, NULL, &admin->error);

	int result = tenants_list(admin->db, &tenants, &admin->error);

	if (result == 0 && json_array_size(tenants) != 1)
		return cli_bad_usage("there are %zu tenants; say which with --tenant",
				     json_array_size(tenants));
	snprintf(admin->tenant, sizeof(admin->tenant), "%s", text_at(json_array_get(tenants, 0), "name"));
	admin->actor.tenant = admin->tenant;
	return result;
}

int hub_admin_run(const struct hub_options *options)
{
	const struct command *command = find_command(options->words);
	struct admin admin = { options, .actor.name = AUDIT_OPERATOR };
	int result = command ? read_operand(command, &admin) : STATUS_USAGE;

	if (result == 0 && command->scope != SCOPE_NOTHING)
		result = open_data(command, &admin) ?: choose_tenant(command, &admin);
	result = result ?: command->run(&admin);
	sqlite3_close(admin.db);
	if (result == -EINVAL)
		return cli_bad_usage("%s", admin.error.text);
	return result < 0 ? cli_fail(&admin.error) : result;
}
