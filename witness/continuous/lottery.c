#include "witness/continuous/lottery.h"

#include <sodium.h>

#define FOR_GOOD_NS (UINT64_MAX / 2)

static double fraction(const struct lottery *lottery, uint64_t round)
{
	uint64_t key[2] = { round }, hash[2];

	crypto_generichash((void *)hash, sizeof(hash), (const void *)lottery->instance,
			   strlen(lottery->instance), (void *)key, sizeof(key));
	return (hash[0] >> 11) * 0x1p-53;
}

struct lot lottery_draw(const struct lottery *lottery, uint64_t unix_ns)
{
	uint64_t interval_ns = lottery->interval_sec * NS_PER_SEC;
	double own = fraction(lottery, 0);

	if (!interval_ns)
		return (struct lot){ own * 100 < lottery->percent, FOR_GOOD_NS };
	/* Each host's intervals begin at a moment of its own, so that a fleet does not start all at once. */
	unix_ns += (uint64_t)(own * interval_ns);
	return (struct lot){ fraction(lottery, unix_ns / interval_ns) * 100 < lottery->percent,
			     interval_ns - unix_ns % interval_ns };
}
