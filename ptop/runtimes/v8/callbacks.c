#include "ptop/runtimes/v8/callbacks.h"

#include <ctype.h>
#include <stdio.h>

#define SPACES " \t\r\n"
#define QUOTES "'\"`"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NOT_ASCII '\x7f'

static const char routers[] = " get post put patch delete head options all use ";
static const char emitters[] = " on once addListener addEventListener ";
static const char keywords[] = " return await yield typeof void new if while for switch ";

static bool is_one_of(char letter, const char *set)
{
	return letter && strchr(set, letter);
}

static bool is_listed(const char *list, const char *word, int length)
{
	char spaced[V8_LEAD_UNITS + 3];

	snprintf(spaced, sizeof(spaced), " %.*s ", length, word);
	return strstr(list, spaced);
}

/* Goes back over plain arguments to the parenthesis of their call. Anything else could mislead, so it stops.
 */
static const char *find_call(const char *text, const char *at)
{
	while (at-- > text) {
		if (is_one_of(*at, QUOTES)) {
			at = memrchr(text, *at, at - text);
			if (!at || (at > text && at[-1] == '\\'))
				return NULL;
		} else if (!is_one_of(*at, LETTERS SPACES "_$.,*")) {
			return *at == '(' ? at : NULL;
		}
	}
	return NULL;
}

/* Other strings in a program may be secrets, so only a route or the name of an event is shown. */
static int subject_length(const char *callee, int callee_length, const char *literal)
{
	size_t length = 0;

	if (!is_one_of(literal[0], QUOTES))
		return 0;
	if (literal[1] == '/' && is_listed(routers, callee, callee_length))
		length = strspn(literal + 1, LETTERS "/:_.*-");
	else if (is_listed(emitters, callee, callee_length))
		length = strspn(literal + 1, LETTERS ":_.-");
	return literal[1 + length] == literal[0] ? length : 0;
}

void v8_describe_anonymous(const uint16_t *lead, size_t count, char *out, size_t size)
{
	char text[V8_LEAD_UNITS + 1] = "";

	count = MIN(count, V8_LEAD_UNITS);
	for (size_t i = 0; i < count; i++)
		text[i] = lead[i] && isascii(lead[i]) ? lead[i] : NOT_ASCII;

	const char *call = find_call(text, text + count), *callee = call;

	while (callee && callee > text && is_one_of(callee[-1], LETTERS "_$"))
		callee--;
	if (callee == call || callee[-(callee > text)] == NOT_ASCII ||
	    (callee == text && count == V8_LEAD_UNITS) || is_listed(keywords, callee, call - callee)) {
		snprintf(out, size, "anonymous");
		return;
	}

	const char *literal = call + 1 + strspn(call + 1, SPACES);
	int length = subject_length(callee, call - callee, literal);

	snprintf(out, size, "%.*s %.*s%scallback", (int)(call - callee), callee, length, literal + !!length,
		 length ? " " : "");
}
