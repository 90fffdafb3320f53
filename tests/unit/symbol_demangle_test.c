#include <stdio.h>

#include "ptop/symbols/demangle.h"
#include "tests/unit/unit.h"

static const char *demangled(const char *symbol)
{
	static char out[SYMBOL_NAME_SIZE];

	demangle(symbol, out);
	return out;
}

START_TEST(names_have_no_parameters_or_hashes)
{
	ck_assert_str_eq(demangled("_ZNSt6vectorIiSaIiEE9push_backERKi"),
			 "std::vector<int, std::allocator<int> >::push_back");
	ck_assert_str_eq(demangled("_Z3maxIiET_S0_S0_"), "max<int>");
	ck_assert_str_eq(demangled("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
	ck_assert_str_eq(demangled("_RNvNtCs1234_4shop4cart5total"), "shop::cart::total");
	ck_assert_str_eq(demangled("_Zero"), "_Zero");
	ck_assert_str_eq(demangled("_Read"), "_Read");
}
END_TEST

START_TEST(clones_have_the_name_of_their_original)
{
	ck_assert_str_eq(demangled("parse.part.0.cold"), "parse");
	ck_assert_str_eq(demangled("parse.llvm.1234567"), "parse");
	ck_assert_str_eq(demangled("__GI_ungetc.cold"), "ungetc");
	ck_assert_str_eq(demangled("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42"), "core::fmt::write");
	ck_assert_str_eq(demangled("main.part"), "main.part");
	ck_assert_str_eq(demangled("cache.colder"), "cache.colder");
}
END_TEST

START_TEST(a_symbol_that_expands_without_end_is_cut)
{
	char symbol[SYMBOL_NAME_SIZE] = "_Z1fI1aIiiE";

	/* Each argument holds the one before it twice. */
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		snprintf(strchr(symbol, '\0'), 16, "S0_IS%c_S%c_E", *digit, *digit);
	snprintf(strchr(symbol, '\0'), 16, "Evv");
	ck_assert(starts_with(demangled(symbol), "f<a<int, int>, a<a<int, int>, a<int, int> >, "));
	ck_assert_uint_eq(strlen(demangled(symbol)), SYMBOL_NAME_SIZE - 1);
}
END_TEST

START_TEST(a_symbol_that_would_take_for_ever_is_left_alone)
{
	ck_assert_str_eq(demangled("_RNvMINtC1a1bFG_EuEu1f"), "<()>::f");
	ck_assert_str_eq(demangled("_RNvMINtC1a1bFGzzzzzzzz_EuEu1f"), "_RNvMINtC1a1bFGzzzzzzzz_EuEu1f");
}
END_TEST

START_TEST(the_deepest_symbol_fits_the_stack)
{
	char symbol[SYMBOL_NAME_SIZE] = "_Z1fI";
	size_t depth = sizeof(symbol) - sizeof("_Z1fIiEvv");

	memcpy((char *)memset(strchr(symbol, '\0'), 'P', depth) + depth, "iEvv", sizeof("iEvv"));
	ck_assert_str_eq(demangled(symbol), symbol);
}
END_TEST

UNIT_TESTS("symbol_demangle", names_have_no_parameters_or_hashes, clones_have_the_name_of_their_original,
	   a_symbol_that_expands_without_end_is_cut, a_symbol_that_would_take_for_ever_is_left_alone,
	   the_deepest_symbol_fits_the_stack)
