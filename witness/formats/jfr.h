/* Java Flight Recorder files, as the JDK and async-profiler write them. */
#pragma once

#include "witness/formats/capture.h"
#include "witness/formats/jfr_labels.h"

enum jfr_series {
	JFR_CPU,
	JFR_WALL,
	JFR_LOCK,
	JFR_PARK,
	JFR_ALLOC_EVERY_TLAB,
	JFR_ALLOC_OUTSIDE_TLAB, /* part of the one before, unless `outside_tlab_apart` */
	JFR_ALLOC_THROTTLED,
	JFR_INUSE,
	JFR_MALLOC,
	JFR_SERIES_COUNT
};

struct jfr_options {
	int64_t interval_ns; /* overrides the recording's own */
	int64_t fallback_interval_ns;
	bool outside_tlab_apart;
	struct jfr_labels *labels; /* without them, samples have none */
};

bool jfr_has_magic(const void *bytes, size_t size);

/* Adds an axis for each kind of event that the recording holds. The message does not name the file. */
int jfr_decode(const void *bytes, size_t size, struct capture *capture, struct error *error);

/*
 * Gives a profile for each series that has events, and NULL for the rest. Its first type counts the samples,
 * and its second, which JFR_CPU lacks when no interval is known, is their amount.
 */
int jfr_decode_series(const void *bytes, size_t size, const struct jfr_options *options,
		      struct profile *ret[JFR_SERIES_COUNT], struct error *error);
