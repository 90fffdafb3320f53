/* The profiles of an OTLP request, which share one dictionary, as profiles of their own. */
#pragma once

#include "common/profile.h"
#include "witness/formats/otlp.pb-c.h"

#define OTLP_SERVICE "service.name"
/* A sample names its stack by number, so a few bytes can stand for many frames. */
#define OTLP_FRAMES_MAX 50000000

/* Set `dictionary` and `error`, and leave the rest zero. After a fault, lookups yield empty entries. */
struct otlp_decoder {
	const Otlp__Dictionary *dictionary;
	struct error *error;
	int fault;
	size_t frames;

	struct profile *out;
	uint32_t generation;
	struct otlp_converted *strings, *locations; /* by position in the dictionary */
	vec_of(uint32_t) stack;
	vec_of(struct profile_line) lines;
	vec_of(struct profile_label) labels;
};

void otlp_decoder_free(struct otlp_decoder *decoder);

const char *otlp_string(struct otlp_decoder *decoder, int32_t index);
const Otlp__Attribute *otlp_attribute(struct otlp_decoder *decoder, int32_t index);

/* The value if it is a string, and else empty. */
const char *otlp_text(struct otlp_decoder *decoder, const Otlp__Value *value);

/* Empty unless the sample names a service of its own. */
const char *otlp_sample_service(struct otlp_decoder *decoder, const Otlp__Sample *sample);

/* Some of the samples of `in`. Counts of CPU samples gain a second type, cpu, for their time. */
int otlp_decode_profile(struct otlp_decoder *decoder, const Otlp__Profile *in, Otlp__Sample *const *samples,
			size_t count, struct profile **ret);
