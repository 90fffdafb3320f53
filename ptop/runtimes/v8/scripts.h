/* From an offset in a script's text to a line. */
#pragma once

#include "ptop/runtimes/v8/heap.h"

/* A script's address may be used again, but not with the same number. */
struct v8_script {
	uint64_t object, id;
};

/* 0 when it is not known. */
uint32_t v8_script_line(struct v8 *v8, struct v8_script script, int32_t offset);
