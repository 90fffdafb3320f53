/*
 * Bounds the memory of all the bodies that are being decoded, however small each is as sent. Calls share a
 * small allowance. One at a time may go beyond it, and never waits again, so those that wait while they hold
 * a share cannot block each other for good.
 */
#pragma once

#include "common/base.h"
#include "common/error.h"

#define GATE_SHARED_MAX (24 * MIB)
#define GATE_DECODED_MAX (128 * MIB) /* for one call */

/* What one call holds. A zeroed one holds nothing. */
struct gate_pass {
	size_t wanted_size, held_size;
	bool is_oversize;
};

/* Waits until the call may take that many bytes more. */
void gate_hold(struct gate_pass *pass, size_t size);

/* Call it once the memory is freed. */
void gate_leave(struct gate_pass *pass);

/* Between these, what this thread decodes is held too. The second fails if that has passed the limit. */
void gate_begin_decoding(struct gate_pass *pass);
int gate_end_decoding(struct error *error);
