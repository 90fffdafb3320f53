#include "common/meter.h"

#define STEP (64 * KIB)

static _Thread_local struct watch {
	void (*on_growth)(void *context, size_t size);
	void *context;
	size_t untold_size;
} watch;

void meter_watch_thread(void (*on_growth)(void *context, size_t size), void *context)
{
	watch = (struct watch){ on_growth, context };
}

void meter_note(size_t size)
{
	if (!watch.on_growth || (watch.untold_size += size) < STEP)
		return;
	watch.on_growth(watch.context, watch.untold_size);
	watch.untold_size = 0;
}
