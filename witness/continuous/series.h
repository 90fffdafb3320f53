/* Puts one profile and its labels through the relabel rules. */
#pragma once

#include "witness/continuous/relabel.h"

/*
 * Returns 0 if the profile is dropped. Otherwise `labels` become those of its series, and `rewritten` gets
 * a new pprof if the rules concern thread names, which are labels of samples and not of the series.
 */
int series_relabel(const struct relabel *relabel, json_t *labels, const struct buffer *pprof,
		   struct buffer *rewritten, struct error *error);
