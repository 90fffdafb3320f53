/* Reads one Go server's /debug/pprof once a window. */
#pragma once

#include "witness/continuous/outlet.h"

struct scraper;

/* It keeps nothing of `target`. */
int scraper_start(const struct scrape_target *target, const struct pacing *pacing, struct outlet *outlet,
		  struct scraper **ret, struct error *error);

/* Many stop sooner if all are asked first. */
void scraper_ask_to_stop(struct scraper *scraper);
void scraper_stop(struct scraper *scraper);
