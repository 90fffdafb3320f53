#include "witness/series/selector.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

#include "common/intern.h"

#define MATCH_STEPS_MAX 100000
#define MATCH_HEAP_KIB_MAX 1024
#define TEXT_MAX (64 * KIB)

struct matcher {
	char name[LABEL_NAME_MAX + 1], *value;
	bool negated;
	pcre2_code *regex;
	/* Series share most of their values, so each is tried once. */
	struct intern tried;
	vec_of(bool) outcomes;
};

struct selector {
	vec_of(struct matcher) matchers;
	pcre2_match_data *match;
	pcre2_match_context *limits;
	uint64_t spent_ns;
};

DEFINE_RELEASE(struct selector *, selector_free)

static void skip_blanks(const char **at)
{
	while (isspace((unsigned char)**at))
		++*at;
}

static bool take(const char **at, const char *token)
{
	skip_blanks(at);
	if (!starts_with(*at, token))
		return false;
	*at += strlen(token);
	return true;
}

/* Only a quote and a backslash are escapes, so that "\d" and "\." reach a regex as they were typed. */
static bool take_word(const char **at, const char *ends, char *out)
{
	skip_blanks(at);

	const char *in = *at;
	char quote = *in && strchr("\"'`", *in) ? *in++ : '\0';

	for (; *in && (quote ? *in != quote : !strchr(ends, *in) && !isspace((unsigned char)*in)); in++) {
		if (quote && quote != '`' && in[0] == '\\' && (in[1] == quote || in[1] == '\\'))
			in++;
		*out++ = *in;
	}
	*out = '\0';
	if (in == *at || (quote && *in++ != quote))
		return false;
	*at = in;
	return true;
}

static int regex_error(const struct matcher *matcher, int code, struct error *error)
{
	PCRE2_UCHAR reason[ERROR_TEXT_MAX / 4];

	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(error, -EINVAL, "the regex for %s fails: %s", matcher->name, (const char *)reason);
}

static int expected(const char *what, const char *at, struct error *error)
{
	skip_blanks(&at);
	if (!*at)
		return error_set(error, -EINVAL, "the selector ends where %s should follow", what);
	return error_set(error, -EINVAL, "the selector has '%.30s' where %s should be", at, what);
}

static int parse_matcher(const char **at, char *word, struct matcher *matcher, struct error *error)
{
	const char *start = *at;
	PCRE2_SIZE offset;
	int code;

	if (!take_word(at, "=!~,{}", word) || !label_spell(word, matcher->name))
		return expected("a label's name", start, error);
	matcher->negated = take(at, "!");

	bool is_regex = take(at, matcher->negated ? "~" : "=~");

	if (!is_regex && !take(at, "="))
		return expected("=, !=, =~ or !~", *at, error);
	if (!take_word(at, "=,{}", word))
		return expected("a value in quotes", *at, error);
	matcher->value = strdup(word);
	if (!matcher->value)
		return error_set(error, -ENOMEM, "out of memory");
	if (is_regex)
		matcher->regex =
			pcre2_compile((PCRE2_SPTR)word, PCRE2_ZERO_TERMINATED,
				      PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_UTF, &code, &offset, NULL);
	return is_regex && !matcher->regex ? regex_error(matcher, code, error) : 0;
}

static int parse_matchers(const char *at, char *word, struct selector *selector, struct error *error)
{
	bool braced = take(&at, "{");

	for (skip_blanks(&at); *at && *at != '}'; skip_blanks(&at)) {
		if (selector->matchers.count == SELECTOR_MATCHERS_MAX)
			return error_set(error, -EINVAL,
					 "the selector has more than the limit of %d matchers",
					 SELECTOR_MATCHERS_MAX);
		if (vec_push(&selector->matchers, (struct matcher){}) < 0)
			return error_set(error, -ENOMEM, "out of memory");

		int result = parse_matcher(&at, word, &selector->matchers.items[selector->matchers.count - 1],
					   error);

		if (result < 0)
			return result;
		if (!take(&at, ","))
			break;
	}
	if (braced && !take(&at, "}"))
		return expected("a comma or }", at, error);
	skip_blanks(&at);
	return *at ? expected(braced ? "the end" : "a comma", at, error) : 0;
}

int selector_parse(const char *text, struct selector **ret, struct error *error)
{
	if (strlen(text) > TEXT_MAX)
		return error_set(error, -EINVAL, "the selector is over the limit of %zu KiB", TEXT_MAX / KIB);

	auto_release(selector_freep) struct selector *selector = calloc(1, sizeof(*selector));
	auto_free char *word = malloc(strlen(text) + 1);

	if (selector) {
		selector->match = pcre2_match_data_create(1, NULL);
		selector->limits = pcre2_match_context_create(NULL);
	}
	if (!selector || !word || !selector->match || !selector->limits)
		return error_set(error, -ENOMEM, "out of memory");
	pcre2_set_match_limit(selector->limits, MATCH_STEPS_MAX);
	pcre2_set_heap_limit(selector->limits, MATCH_HEAP_KIB_MAX);

	int result = parse_matchers(text, word, selector, error);

	if (result == 0)
		*ret = take_pointer(selector);
	return result;
}

void selector_free(struct selector *selector)
{
	if (!selector)
		return;
	vec_for_each(matcher, &selector->matchers) {
		free(matcher->value);
		pcre2_code_free(matcher->regex);
		intern_free(&matcher->tried);
		vec_free(&matcher->outcomes);
	}
	vec_free(&selector->matchers);
	pcre2_match_data_free(selector->match);
	pcre2_match_context_free(selector->limits);
	free(selector);
}

static int match_regex(struct selector *selector, struct matcher *matcher, const char *value,
		       struct error *error)
{
	int id = intern_add(&matcher->tried, value, strlen(value));

	if (id < 0 || vec_reserve(&matcher->outcomes, 1) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	if ((size_t)id < matcher->outcomes.count)
		return matcher->outcomes.items[id];

	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int code = pcre2_match(matcher->regex, (PCRE2_SPTR)value, PCRE2_ZERO_TERMINATED, 0, 0,
			       selector->match, selector->limits);

	selector->spent_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	if (selector->spent_ns > SELECTOR_REGEX_SEC_MAX * NS_PER_SEC)
		code = PCRE2_ERROR_MATCHLIMIT;
	if (code < 0 && code != PCRE2_ERROR_NOMATCH)
		return regex_error(matcher, code, error);
	matcher->outcomes.items[matcher->outcomes.count++] = code >= 0;
	return code >= 0;
}

int selector_matches(struct selector *selector, const char *known, const char *labels, struct error *error)
{
	vec_for_each(matcher, &selector->matchers) {
		const char *value = labels_get(known, matcher->name);

		if (!*value && !labels)
			continue;
		if (!*value)
			value = labels_get(labels, matcher->name);

		int result = matcher->regex ? match_regex(selector, matcher, value, error)
					    : equals(value, matcher->value);

		if (result < 0 || result == matcher->negated)
			return MIN(result, 0);
	}
	return 1;
}
