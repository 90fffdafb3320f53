#include "tests/unit/unit.h"
#include "witness/diff/frame_name.h"

static const char *normalized(const char *name, size_t size)
{
	static char out[256];

	ck_assert_uint_eq(frame_name_normalize(out, size, name), strlen(out));
	return out;
}

START_TEST(what_a_rebuild_changes_is_dropped)
{
	static const char *const pairs[][2] = {
		{ "parse.isra.0.cold", "parse" },
		{ "parse.constprop.12.part.3", "parse" },
		{ "parse.llvm.8812345", "parse" },
		{ "Shop::price(int) [clone .cold] [clone .isra.0]", "Shop::price(int)" },
		{ "cfree@GLIBC_2.2.5", "cfree" },
		{ "shop::price::h0123456789abcdef", "shop::price" },
		{ "shop::price::{closure#2}", "shop::price::{closure}" },
		{ "run()::{lambda(int)#3}::operator()", "run()::{lambda(int)}::operator()" },
		{ "main.serve.func12.1", "main.serve.func" },
		{ "main.serve.gowrap2", "main.serve.gowrap" },
		{ "Cart$$Lambda$17/0x00007f5cd5045430.apply(Object)", "Cart$$Lambda.apply(Object)" },
		{ "Cart$$Lambda$17.1234567.accept", "Cart$$Lambda.accept" },
		{ "Cart$$Lambda/0x00007f5cd5045430.apply", "Cart$$Lambda.apply" },
		{ "Cart.lambda$total$3_[j]", "Cart.lambda$total" },
		{ "price (shop.py:42)", "price (shop.py)" },
		{ "libz.so.1+0x4f10", "libz.so.1" },
		{ "0x7f12ab", "?" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		ck_assert_str_eq(normalized(pairs[i][0], 256), pairs[i][1]);
}
END_TEST

START_TEST(names_that_only_look_alike_are_kept)
{
	static const char *const names[] = { "main.coldStart", "main.part",  "main.func1st", "sha256",
					     "shop::hash",     "Cart$1.run", "write_[k]",    "" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_str_eq(normalized(names[i], 256), names[i]);
}
END_TEST

START_TEST(a_long_name_is_cut_between_characters)
{
	ck_assert_str_eq(normalized("a\xe2\x82\xac", 5), "a\xe2\x82\xac");
	ck_assert_str_eq(normalized("a\xe2\x82\xac", 4), "a");
	ck_assert_str_eq(normalized("abc", 1), "");
}
END_TEST

START_TEST(closures_belong_to_the_function_around_them)
{
	ck_assert_uint_eq(frame_name_enclosing_length("main.serve.func.gowrap"), strlen("main.serve"));
	ck_assert_uint_eq(frame_name_enclosing_length("a::b::{{closure}}::{{closure}}"), strlen("a::b"));
	ck_assert_uint_eq(frame_name_enclosing_length("main.function"), strlen("main.function"));
}
END_TEST

UNIT_TESTS("diff_names", what_a_rebuild_changes_is_dropped, names_that_only_look_alike_are_kept,
	   a_long_name_is_cut_between_characters, closures_belong_to_the_function_around_them)
