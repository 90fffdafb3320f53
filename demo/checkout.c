/* A checkout service that serves made-up orders for ever. Release 2 has one careless change. */
#include <regex.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define STAGE __attribute__((noinline))
#define ITEM_COUNT 256
#define COUPON_PATTERN "^[A-Z]{4}-[0-9]{1,4}$"

struct order {
	char coupon[16];
	unsigned cents[ITEM_COUNT];
};

static STAGE void parse_order(struct order *order, unsigned id)
{
	char field[16];

	snprintf(order->coupon, sizeof(order->coupon), "SALE-%u", id % 20000);
	for (unsigned i = 0; i < ITEM_COUNT; i++) {
		snprintf(field, sizeof(field), "%u", (id + i) * 2654435761U % 10000);
		order->cents[i] = strtoul(field, NULL, 10);
	}
}

static STAGE int validate_coupon(const struct order *order)
{
	static regex_t pattern;
	static int is_compiled;

	if (!is_compiled && regcomp(&pattern, COUPON_PATTERN, REG_EXTENDED | REG_NOSUB) != 0)
		abort();
	is_compiled = 1;

	int is_valid = regexec(&pattern, order->coupon, 0, NULL, 0) == 0;

#if RELEASE == 2
	/* Meant to mend a leak, this makes every order compile the pattern again. */
	regfree(&pattern);
	is_compiled = 0;
#endif
	return is_valid;
}

static int compare_cents(const void *a, const void *b)
{
	return (int)*(const unsigned *)a - (int)*(const unsigned *)b;
}

/* A coupon makes the cheapest item free. */
static STAGE unsigned price_order(struct order *order, int has_coupon)
{
	unsigned total = 0;

	qsort(order->cents, ITEM_COUNT, sizeof(order->cents[0]), compare_cents);
	for (int i = has_coupon; i < ITEM_COUNT; i++)
		total += order->cents[i];
	return total;
}

static STAGE uint64_t sign_receipt(unsigned total)
{
	uint64_t signature = total;

	for (int round = 0; round < 8000; round++)
		signature = (signature ^ signature >> 29) * 0xbf58476d1ce4e5b9U + round;
	return signature;
}

int main(void)
{
	volatile uint64_t last_signature;
	struct order order;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (unsigned id = 0;; id++) {
		parse_order(&order, id);
		last_signature = sign_receipt(price_order(&order, validate_coupon(&order)));
		(void)last_signature;
	}
}
