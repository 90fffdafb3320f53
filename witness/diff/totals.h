/* What shares cannot show. When both sides did the same work, their totals compare too. */
#pragma once

#include "witness/diff/inquest.h"

/* The relative spread of the total of one run. */
#define NOISE_OF_TOTALS 0.05

/* Whether the code that no cause accounts for became slower or faster as a whole. */
bool totals_changed(const struct inquest *inquest, double noise, struct cause *ret);

/* The relative growth that totals_changed() would see four times in five. */
double totals_detectable(const struct inquest *inquest, double noise);
