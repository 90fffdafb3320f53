/* Java Flight Recorder files, as the JDK and async-profiler write them. */
#pragma once

#include "witness/formats/capture.h"

bool jfr_has_magic(const void *bytes, size_t size);

/* Adds an axis for each kind of event that the recording holds. The message does not name the file. */
int jfr_decode(const void *bytes, size_t size, struct capture *capture, struct error *error);
