/* Probabilistic mode: whether this host profiles now. The draw is a hash, so a restart does not change it. */
#pragma once

#include "common/base.h"

struct lottery {
	double percent;
	uint32_t interval_sec; /* 0 for one draw that holds for good */
	const char *instance;
};

struct lot {
	bool is_chosen;
	uint64_t lasts_ns;
};

struct lot lottery_draw(const struct lottery *lottery, uint64_t unix_ns);
