/* Tells one who decodes on this thread how much memory that takes, while it takes it. */
#pragma once

#include "common/base.h"

/* `on_growth` hears of it in steps, and may block. NULL ends the watch. */
void meter_watch_thread(void (*on_growth)(void *context, size_t size), void *context);

/* Call it before taking the memory. Interns and arenas do. */
void meter_note(size_t size);
