#include <stdio.h>

#include "ptop/worker/ledger.h"
#include "tests/unit/unit.h"

/* Books a sample of a span and a tenant of its own, and returns how many labels it kept. */
static int book(struct ledger *ledger, unsigned int number)
{
	auto_buffer struct label_list list = { .labelling = &ledger->stacks.labelling };
	char text[SPAN_ID_DIGITS + 1];

	snprintf(text, sizeof(text), "%016x", number);

	int result = label_list_add(&list, "span_id", text) ?: label_list_add(&list, "tenant", text) ?: label_list_add(&list, "secret", text);
	struct cell cell = { .stacks.labels = list.present ? number : EMPTY_STACK };

	return result ?: ledger_book(ledger, &cell, 0, (double[AXIS_VALUES_MAX]){ 1 }) ?: __builtin_popcount(list.present);
}

START_TEST(endless_spans_lose_their_ids_and_then_their_labels_until_the_next_window)
{
	auto_release(ledger_free) struct ledger ledger = { .stacks.labelling.names = { 1, { "tenant" } } };
	unsigned int by_kept[3] = {};

	for (unsigned int number = 1; number <= 70000; number++) {
		int kept = book(&ledger, number);

		if (kept < 0 || kept > 2)
			ck_abort_msg("sample %u kept %d labels", number, kept);
		else
			by_kept[kept]++;
	}
	ck_assert_uint_eq(by_kept[2], 32768);
	ck_assert_uint_eq(by_kept[1], 32768);
	ck_assert_uint_eq(ledger.totals.count, 65536 + 1);
	ck_assert_uint_eq(ledger.totals.items[65536].samples, 70000 - 65536);
	ck_assert(ledger.stacks.labelling.has_dropped);
	ck_assert_int_eq(ledger_turn(&ledger, &(struct intern){}), 0);
	ck_assert_int_eq(book(&ledger, 1), 2);
}
END_TEST

UNIT_TESTS("labelling", endless_spans_lose_their_ids_and_then_their_labels_until_the_next_window)
