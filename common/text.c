#include "common/text.h"

#include <stdio.h>

#define ESCAPE_LENGTH 4

static bool is_harmless(uint32_t code)
{
	bool control = code < 0xa0;
	bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool surrogate = code >= 0xd800 && code <= 0xdfff;

	return !control && !reorders && !surrogate && code <= 0x10ffff;
}

/* The length of the harmless character at `at`, or 0. */
static size_t character_length(const unsigned char *at, size_t left)
{
	static const uint32_t shortest_form[] = { 0, 0, 0x80, 0x800, 0x10000 };

	if (at[0] < 0x80)
		return at[0] >= ' ' && at[0] != 0x7f;
	if (at[0] < 0xc0 || at[0] >= 0xf8)
		return 0;

	size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	uint32_t code = at[0] & (0x7fU >> length);

	if (length > left)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	return code >= shortest_form[length] && is_harmless(code) ? length : 0;
}

/* A byte below a space borrows, and one above the tilde carries, into its top bit. */
static bool are_eight_plain(const char *text)
{
	const uint64_t ones = UINT64_MAX / 0xff;
	uint64_t word;

	memcpy(&word, text, sizeof(word));
	return !((word | (word - ones * ' ') | (word + ones)) & ones * 0x80);
}

size_t text_clean(char *out, size_t size, const char *text, size_t length)
{
	const unsigned char *at = (const unsigned char *)text;
	size_t used = 0;
	size_t room = MIN(length, size - 1);

	/* Nearly all text is plain ASCII. */
	for (; used + sizeof(uint64_t) <= room && are_eight_plain(text + used); used += sizeof(uint64_t))
		memcpy(out + used, text + used, sizeof(uint64_t));
	for (; used < room && at[used] >= ' ' && at[used] < 0x7f; used++)
		out[used] = text[used];
	for (size_t i = used; i < length;) {
		size_t step = character_length(at + i, length - i);

		if (used + (step ?: ESCAPE_LENGTH) >= size)
			break;
		if (step)
			memcpy(out + used, at + i, step);
		else
			snprintf(out + used, ESCAPE_LENGTH + 1, "\\x%02x", at[i]);
		used += step ?: ESCAPE_LENGTH;
		i += step ?: 1;
	}
	out[used] = '\0';
	return used;
}

bool text_is_clean(const char *text, size_t length)
{
	for (size_t i = 0, step; i < length; i += step) {
		step = character_length((const unsigned char *)text + i, length - i);
		if (!step)
			return false;
	}
	return true;
}

int text_to_integer(const char *text, int64_t lowest, int64_t highest, int64_t *ret)
{
	char *end;

	errno = 0;
	long long value = strtoll(text, &end, 10);

	if (end == text || *end)
		return -EINVAL;
	if (errno || value < lowest || value > highest)
		return -ERANGE;
	*ret = value;
	return 0;
}
