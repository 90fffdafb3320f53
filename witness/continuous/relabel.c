#include "witness/continuous/relabel.h"

#include <ctype.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sodium.h>
#include <stdio.h>

#include "common/text.h"

#define RULES_MAX 256
#define MATCH_STEPS_MAX 100000
#define JOINED_SIZE (4 * LABEL_VALUE_MAX)
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

DEFINE_RELEASE(pcre2_code *, pcre2_code_free)
DEFINE_RELEASE(pcre2_match_data *, pcre2_match_data_free)

enum action {
	ACTION_REPLACE,
	ACTION_LOWERCASE,
	ACTION_UPPERCASE,
	ACTION_HASHMOD,
	ACTION_KEEPEQUAL,
	ACTION_DROPEQUAL, /* those up to here have a target_label */
	ACTION_KEEP,
	ACTION_DROP,
	ACTION_LABELMAP, /* from here on, the regex is for labels' names */
	ACTION_LABELKEEP,
	ACTION_LABELDROP,
	ACTION_COUNT,
};

static const char *const action_names[ACTION_COUNT] = { "replace",   "lowercase", "uppercase", "hashmod",
							"keepequal", "dropequal", "keep",      "drop",
							"labelmap",  "labelkeep", "labeldrop" };

struct rule {
	uint32_t action, modulus;
	const json_t *sources;
	const char *separator, *target, *replacement;
	pcre2_code *regex;
};

struct relabel {
	vec_of(struct rule) rules;
	pcre2_match_context *limits;
};

bool label_name_is_valid(const char *name)
{
	size_t length = strspn(name, NAME_LETTERS "0123456789");

	return length && length <= LABEL_NAME_MAX && !name[length] && !isdigit((unsigned char)name[0]);
}

int label_set(json_t *labels, const char *name, const char *value)
{
	char clean[LABEL_VALUE_MAX + 1];

	if (text_clean(clean, sizeof(clean), value, strlen(value)))
		return json_object_set_new(labels, name, json_string(clean)) < 0 ? -ENOMEM : 0;
	json_object_del(labels, name);
	return 0;
}

static pcre2_code *compile(const char *pattern, struct error *error)
{
	unsigned char reason[256];
	PCRE2_SIZE offset;
	int code;
	pcre2_code *regex = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
					  PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL | PCRE2_UTF,
					  &code, &offset, NULL);

	if (!regex && pcre2_get_error_message(code, reason, sizeof(reason)))
		error_format(error, "\"regex\" is not valid at byte %zu: %s", offset, reason);
	return regex;
}

/* Returns 1 and fills `out` when the regex matches. A result that is too long is PCRE2_ERROR_NOMEMORY. */
static int expand(const pcre2_code *regex, pcre2_match_context *limits, const char *subject,
		  const char *template, char out[JOINED_SIZE])
{
	PCRE2_SIZE size = JOINED_SIZE;

	return pcre2_substitute(regex, (PCRE2_SPTR)subject, PCRE2_ZERO_TERMINATED, 0,
				PCRE2_SUBSTITUTE_UNSET_EMPTY | PCRE2_SUBSTITUTE_UNKNOWN_UNSET, NULL, limits,
				(PCRE2_SPTR) template, PCRE2_ZERO_TERMINATED, (PCRE2_UCHAR *)out, &size);
}

static int check_template(const char *key, const char *template, struct error *error)
{
	auto_release(pcre2_code_freep) pcre2_code *empty = compile("", error);
	char out[JOINED_SIZE];

	if (!empty || expand(empty, NULL, "", template, out) < 0)
		return error_set(error, -EINVAL,
				 "\"%s\" must be short, and a $ in it must begin $1, ${1}, ${name} or $$",
				 key);
	return 0;
}

static int check_sources(const json_t *sources, struct error *error)
{
	const json_t *name;
	size_t index;

	if (sources && !json_is_array(sources))
		return error_set(error, -EINVAL,
				 "\"source_labels\" must be a list, such as [\"service_name\"]");
	json_array_foreach(sources, index, name)
		if (!label_name_is_valid(json_string_value(name) ?: ""))
			return error_set(error, -EINVAL, "\"source_labels\"[%zu] is not a label's name",
					 index);
	return 0;
}

static int check_rule(const struct rule *rule, const json_t *object, struct error *error)
{
	const char *action = action_names[rule->action];
	bool has_target = rule->action <= ACTION_DROPEQUAL, is_for_names = rule->action >= ACTION_LABELMAP;

	if (has_target != (rule->target != NULL))
		return error_set(error, -EINVAL, "%s %s \"target_label\"", action,
				 has_target ? "needs a" : "takes no");
	if (has_target && !(rule->action == ACTION_REPLACE && strchr(rule->target, '$')) &&
	    !label_name_is_valid(rule->target))
		return error_set(error, -EINVAL, "\"target_label\" is not a label's name");
	if (is_for_names && rule->sources)
		return error_set(error, -EINVAL,
				 "%s takes no \"source_labels\": its \"regex\" is for labels' names", action);
	if (is_for_names && !json_object_get(object, "regex"))
		return error_set(error, -EINVAL, "%s needs a \"regex\"", action);
	if (!is_for_names && rule->action != ACTION_REPLACE && !json_array_size(rule->sources))
		return error_set(error, -EINVAL, "%s needs \"source_labels\"", action);
	if ((rule->action == ACTION_HASHMOD) != (rule->modulus != 0))
		return error_set(error, -EINVAL, "%s %s \"modulus\"", action,
				 rule->modulus ? "takes no" : "needs a");
	return check_sources(rule->sources, error) ?: check_template("replacement", rule->replacement, error) ?:
		check_template("target_label", rule->target ?: "", error);
}

static int read_rule(struct rule *rule, const json_t *object, struct error *error)
{
	static const char *const keys[] = { "action",	    "source_labels", "separator", "regex",
					    "target_label", "replacement",   "modulus",	  NULL };
	const char *pattern = "(.*)";

	*rule = (struct rule){ .sources = json_object_get(object, "source_labels"),
			       .separator = ";",
			       .replacement = "$1" };
	if (json_text_check_keys(object, keys, error) < 0 ||
	    json_text_choice(object, "action", action_names, ACTION_COUNT, &rule->action, error) < 0 ||
	    json_text_string(object, "separator", &rule->separator, error) < 0 ||
	    json_text_string(object, "regex", &pattern, error) < 0 ||
	    json_text_string(object, "target_label", &rule->target, error) < 0 ||
	    json_text_string(object, "replacement", &rule->replacement, error) < 0 ||
	    json_text_whole(object, "modulus", 1, UINT32_MAX, &rule->modulus, error) < 0 ||
	    check_rule(rule, object, error) < 0)
		return -EINVAL;
	rule->regex = compile(pattern, error);
	return rule->regex ? 0 : -EINVAL;
}

DEFINE_RELEASE(struct relabel *, relabel_free)

int relabel_new(const json_t *rules, struct relabel **ret, struct error *error)
{
	auto_release(relabel_freep) struct relabel *relabel = calloc(1, sizeof(*relabel));
	const json_t *object;
	size_t index;

	if ((rules && !json_is_array(rules)) || json_array_size(rules) > RULES_MAX)
		return error_set(error, -EINVAL, "\"relabel\" must be a list of at most %d rules", RULES_MAX);
	if (!relabel || !(relabel->limits = pcre2_match_context_create(NULL)))
		return error_set(error, -ENOMEM, "out of memory");
	pcre2_set_match_limit(relabel->limits, MATCH_STEPS_MAX);
	json_array_foreach(rules, index, object) {
		struct rule rule;

		if (read_rule(&rule, object, error) < 0)
			return error_set(error, -EINVAL, "relabel[%zu]: %s", index, error->text);
		if (vec_push(&relabel->rules, rule) < 0) {
			pcre2_code_free(rule.regex);
			return error_set(error, -ENOMEM, "out of memory");
		}
	}
	*ret = take_pointer(relabel);
	return 0;
}

void relabel_free(struct relabel *relabel)
{
	if (!relabel)
		return;
	vec_for_each(rule, &relabel->rules)
		pcre2_code_free(rule->regex);
	vec_free(&relabel->rules);
	pcre2_match_context_free(relabel->limits);
	free(relabel);
}

static bool rewrite(const struct relabel *relabel, const struct rule *rule, const char *subject,
		    const char *template, char out[JOINED_SIZE])
{
	return expand(rule->regex, relabel->limits, subject, template, out) > 0;
}

static bool matches(const struct relabel *relabel, const struct rule *rule, const char *subject)
{
	char unused[JOINED_SIZE];

	return rewrite(relabel, rule, subject, "", unused);
}

static void join_sources(const struct rule *rule, const json_t *labels, char joined[JOINED_SIZE])
{
	const json_t *name;
	size_t index, length = 0;

	*joined = '\0';
	json_array_foreach(rule->sources, index, name)
		if (length < JOINED_SIZE)
			length += snprintf(joined + length, JOINED_SIZE - length, "%s%s",
					   index ? rule->separator : "",
					   label_value(labels, json_string_value(name)));
}

static int apply_to_names(const struct relabel *relabel, const struct rule *rule, json_t *labels)
{
	auto_json json_t *before = json_copy(labels);
	char renamed[JOINED_SIZE];
	const char *name;
	json_t *value;

	json_object_foreach(before, name, value) {
		bool is_match = rewrite(relabel, rule, name, rule->replacement, renamed);

		if (rule->action == ACTION_LABELMAP && is_match && label_name_is_valid(renamed) &&
		    json_object_set(labels, renamed, value) < 0)
			return -ENOMEM;
		if (rule->action == (is_match ? ACTION_LABELDROP : ACTION_LABELKEEP))
			json_object_del(labels, name);
	}
	return before ? 0 : -ENOMEM;
}

static int apply_to_target(const struct relabel *relabel, const struct rule *rule, char *joined,
			   json_t *labels)
{
	char name[JOINED_SIZE], value[JOINED_SIZE];
	uint64_t hash[2];

	if (rule->action == ACTION_REPLACE)
		return rewrite(relabel, rule, joined, rule->target, name) && label_name_is_valid(name) &&
				       rewrite(relabel, rule, joined, rule->replacement, value)
			       ? label_set(labels, name, value)
			       : 0;
	if (rule->action == ACTION_HASHMOD) {
		crypto_generichash((void *)hash, sizeof(hash), (void *)joined, strlen(joined), NULL, 0);
		snprintf(value, sizeof(value), "%u", (uint32_t)(hash[0] % rule->modulus));
		return label_set(labels, rule->target, value);
	}
	for (char *at = joined; *at; at++)
		*at = (rule->action == ACTION_LOWERCASE ? tolower : toupper)((unsigned char)*at);
	return label_set(labels, rule->target, joined);
}

/* Returns whether what has the labels is kept. */
static int apply_rule(const struct relabel *relabel, const struct rule *rule, json_t *labels)
{
	char joined[JOINED_SIZE];

	if (rule->action >= ACTION_LABELMAP)
		return apply_to_names(relabel, rule, labels) ?: 1;
	join_sources(rule, labels, joined);
	if (rule->action >= ACTION_KEEP)
		return matches(relabel, rule, joined) == (rule->action == ACTION_KEEP);
	if (rule->action >= ACTION_KEEPEQUAL)
		return equals(joined, label_value(labels, rule->target)) ==
		       (rule->action == ACTION_KEEPEQUAL);
	return apply_to_target(relabel, rule, joined, labels) ?: 1;
}

int relabel_apply(const struct relabel *relabel, json_t *labels, bool keeps_all)
{
	vec_for_each(rule, &relabel->rules) {
		int is_kept = apply_rule(relabel, rule, labels);

		if (is_kept < 0 || !(is_kept || keeps_all))
			return is_kept;
	}
	return 1;
}

bool relabel_concerns(const struct relabel *relabel, const char *name)
{
	const json_t *source;
	size_t index;

	vec_for_each(rule, &relabel->rules) {
		if (rule->action >= ACTION_LABELMAP &&
		    matches(relabel, rule, name) != (rule->action == ACTION_LABELKEEP))
			return true;
		if (rule->target && equals(rule->target, name))
			return true;
		json_array_foreach(rule->sources, index, source)
			if (equals(json_string_value(source), name))
				return true;
	}
	return false;
}
