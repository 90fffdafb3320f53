/* One step up a stack through V8's code, all of which keeps a frame pointer once it has made its frame. */
#pragma once

#include "ptop/runtimes/v8/frames.h"

struct v8_walker {
	struct v8 v8;
	struct v8_links links;
	size_t next_link;
	/* The leaf has been shown, and the same registers come again for the frame that they point to. */
	uint64_t resumed_ns, resumed_sp;
};

/* It is a runtime's `step`. */
int v8_walk(struct v8_walker *walker, struct runtime_sample *sample, struct runtime_place *place);
