#include "witness/diff/frame_name.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define RUST_HASH_DIGITS 16

enum tail {
	TAIL_NONE,
	TAIL_NUMBER,	 /* digits */
	TAIL_NUMBERS,	 /* any number of ".digits" */
	TAIL_NESTED,	 /* digits, then any number of ".digits" */
	TAIL_HEX,	 /* hexadecimal digits */
	TAIL_HASH,	 /* the digits of a Rust hash */
	TAIL_LAMBDA,	 /* "$16/0x00007f5c" or "$16.1234" */
	TAIL_LINE,	 /* digits that end the name or a parenthesis, or come before a space */
	TAIL_EVERYTHING, /* the rest of the name */
	TAIL_TO_BRACKET, /* up to and including ']' */
};

/* Where `marker` and its tail are found, the tail goes, and all but `kept` bytes of the marker. */
static const struct rule {
	const char *marker;
	size_t kept;
	enum tail tail;
} rules[] = {
	{ ".cold", 0, TAIL_NUMBERS },
	{ ".isra", 0, TAIL_NUMBERS },
	{ ".constprop", 0, TAIL_NUMBERS },
	{ ".localalias", 0, TAIL_NUMBERS },
	{ ".abi0", 0, TAIL_NUMBERS },
	{ ".part.", 0, TAIL_NESTED },
	{ ".lto_priv.", 0, TAIL_NESTED },
	{ ".llvm.", 0, TAIL_NESTED },
	{ ".__uniq.", 0, TAIL_NESTED },
	{ ".specialized.", 0, TAIL_NESTED },
	{ " [clone ", 0, TAIL_TO_BRACKET },
	{ " (.llvm.", 0, TAIL_EVERYTHING },
	{ "@GLIBC", 0, TAIL_EVERYTHING },
	{ "@@", 0, TAIL_EVERYTHING },
	{ "::h", 0, TAIL_HASH },
	{ ".func", 5, TAIL_NESTED },
	{ ".gowrap", 7, TAIL_NUMBER },
	{ ".deferwrap", 10, TAIL_NUMBER },
	{ "-range", 6, TAIL_NUMBER },
	{ "$$Lambda", 8, TAIL_LAMBDA },
	{ "$_", 2, TAIL_NUMBER },
	{ "$Proxy", 6, TAIL_NUMBER },
	{ "#", 0, TAIL_NUMBER },
	{ "+0x", 0, TAIL_HEX },
	{ "/0x", 0, TAIL_HEX },
	{ ".0x", 0, TAIL_HEX },
	{ ":", 0, TAIL_LINE },
	/* async-profiler's marks for how a Java method happened to be running */
	{ "_[j]", 0, TAIL_NONE },
	{ "_[i]", 0, TAIL_NONE },
	{ "_[0]", 0, TAIL_NONE },
	{ "_[1]", 0, TAIL_NONE },
};

/* The skip_*() functions return the end of what they skip, or NULL when it is not there. */
static const char *skip_some(const char *at, const char *set)
{
	size_t length = strspn(at, set);

	return length ? at + length : NULL;
}

static const char *skip_numbers(const char *at)
{
	while (at[0] == '.' && isdigit((unsigned char)at[1]))
		at = skip_some(at + 1, DIGITS);
	return at;
}

static const char *skip_lambda_id(const char *at)
{
	while (at[0] && strchr("$/._", at[0]) && isdigit((unsigned char)at[1]))
		at = skip_some(at + 1, HEX_DIGITS "x");
	return at;
}

static const char *only_before(const char *end, const char *followers)
{
	return end && strchr(followers, *end) ? end : NULL;
}

static const char *skip_tail(const char *at, enum tail tail)
{
	const char *end;

	switch (tail) {
	case TAIL_NONE:
		return at;
	case TAIL_NUMBER:
		return only_before(skip_some(at, DIGITS), ".:-}( ");
	case TAIL_NUMBERS:
		return only_before(skip_numbers(at), ".+");
	case TAIL_NESTED:
		end = skip_some(at, DIGITS);
		return end ? only_before(skip_numbers(end), ".+-") : NULL;
	case TAIL_HEX:
		return skip_some(at, HEX_DIGITS);
	case TAIL_HASH:
		return strspn(at, HEX_DIGITS) == RUST_HASH_DIGITS ? at + RUST_HASH_DIGITS : NULL;
	case TAIL_LAMBDA:
		return skip_lambda_id(at);
	case TAIL_LINE:
		return only_before(skip_some(at, DIGITS), "):_ ");
	case TAIL_EVERYTHING:
		return at + strlen(at);
	case TAIL_TO_BRACKET:
		end = strchr(at, ']');
		return end ? end + 1 : at + strlen(at);
	}
	return NULL;
}

/* Where the text goes on if a rule applies at `at`, and how many bytes from `at` are kept. */
static const char *apply_rules(const char *at, bool in_java_lambda, size_t *ret_kept)
{
	if (isalnum((unsigned char)*at))
		return NULL;
	if (in_java_lambda && at[0] == '$' && isdigit((unsigned char)at[1])) {
		*ret_kept = 0;
		return skip_some(at + 1, DIGITS);
	}
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		if (rule->marker[0] != at[0] || !starts_with(at, rule->marker))
			continue;

		const char *end = skip_tail(at + strlen(rule->marker), rule->tail);

		if (end) {
			*ret_kept = rule->kept;
			return end;
		}
	}
	return NULL;
}

static bool is_address(const char *name)
{
	return starts_with(name, "0x") && only_before(skip_some(name + 2, HEX_DIGITS), "");
}

size_t frame_name_normalize(char *out, size_t size, const char *name)
{
	const char *lambda = strstr(name, "lambda$");
	size_t used = 0;

	if (is_address(name))
		name = "?";
	for (const char *at = name; *at;) {
		size_t kept = 1;
		const char *next = at == name ? NULL : apply_rules(at, lambda && at > lambda, &kept);

		if (used + kept >= size) {
			while (used && (*at & 0xc0) == 0x80 && (out[--used] & 0xc0) == 0x80)
				;
			break;
		}
		while (kept--)
			out[used++] = *at++;
		at = next ?: at;
	}
	out[used] = '\0';
	return used;
}

size_t frame_name_enclosing_length(const char *name)
{
	static const char *const suffixes[] = { ".func",  ".gowrap",	   ".deferwrap",
						"-range", "::{{closure}}", "::{closure}" };
	size_t length = strlen(name);

	for (size_t i = 0; i < ARRAY_SIZE(suffixes);) {
		size_t cut = strlen(suffixes[i]);

		if (length > cut && memcmp(name + length - cut, suffixes[i], cut) == 0) {
			length -= cut;
			i = 0;
		} else {
			i++;
		}
	}
	return length;
}

bool frame_name_is_unnamed(const char *name)
{
	const char *offset = strstr(name, "+0x");

	if (offset)
		return only_before(skip_some(offset + 3, HEX_DIGITS), "");
	return is_address(name) || (name[0] == '[' && ends_with(name, "]"));
}
