/* The labels that Pyroscope's Java SDK sends beside a recording, whose events refer to them by key. */
#pragma once

#include "common/arena.h"
#include "common/profile.h"
#include "witness/formats/jfr_chunk.h"
#include "witness/formats/push.pb-c.h"

/* A zeroed one has no tables, and still gives samples their span ids. */
struct jfr_labels {
	struct arena arena;
	Push__JfrLabels *tables;
	struct intern uses; /* of a sample with a context and a span */
	vec_of(uint32_t) samples;
	vec_of(struct profile_label) scratch;
};

int jfr_labels_read(struct jfr_labels *labels, const void *bytes, size_t size, struct error *error);
void jfr_labels_free(struct jfr_labels *labels);

/* The id of the sample with the stack of `sample` and the event's labels, which is added if need be. */
int jfr_labels_apply(struct jfr_labels *labels, const struct jfr_chunk *chunk, const struct jfr_object *event,
		     struct profile *profile, uint32_t sample);
