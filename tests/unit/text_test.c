#include "common/text.h"
#include "tests/unit/unit.h"

static const char *cleaned(const char *text, size_t size)
{
	static char out[64];

	text_clean(out, size, text, strlen(text));
	return out;
}

START_TEST(text_keeps_utf8_and_escapes_what_a_terminal_obeys)
{
	ck_assert_str_eq(cleaned("caf\xc3\xa9 \xf0\x9f\x94\xa5", 64), "caf\xc3\xa9 \xf0\x9f\x94\xa5");
	ck_assert_str_eq(cleaned("\x1b[2J\n", 64), "\\x1b[2J\\x0a");
	ck_assert_str_eq(cleaned("\xc2\x9b", 64), "\\xc2\\x9b");
	ck_assert_str_eq(cleaned("\xc0\xaf", 64), "\\xc0\\xaf");
	ck_assert_str_eq(cleaned("cut\xe2\x82", 64), "cut\\xe2\\x82");
	ck_assert(text_is_clean("caf\xc3\xa9", 5));
	ck_assert(!text_is_clean("caf\xc3\xa9", 4));
}
END_TEST

START_TEST(text_is_cut_between_characters)
{
	ck_assert_str_eq(cleaned("a\xc3\xa9", 4), "a\xc3\xa9");
	ck_assert_str_eq(cleaned("a\xc3\xa9", 3), "a");
	ck_assert_str_eq(cleaned("a\n", 5), "a");
}
END_TEST

START_TEST(integers_are_whole_and_in_range)
{
	int64_t value = 0;

	ck_assert_int_eq(text_to_integer("97", 1, 97, &value), 0);
	ck_assert_int_eq(value, 97);
	ck_assert_int_eq(text_to_integer("98", 1, 97, &value), -ERANGE);
	ck_assert_int_eq(text_to_integer("97x", 1, 97, &value), -EINVAL);
	ck_assert_int_eq(text_to_integer("", 0, 97, &value), -EINVAL);
}
END_TEST

UNIT_TESTS("text", text_keeps_utf8_and_escapes_what_a_terminal_obeys, text_is_cut_between_characters,
	   integers_are_whole_and_in_range)
