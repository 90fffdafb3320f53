/* The last frame of a stack on the syscall, io and event axes, which names what was done. */
#pragma once

#include "bpf/record.h"
#include "common/base.h"

#define LEAF_NAME_SIZE 64

enum leaf_kind {
	LEAF_NONE,
	LEAF_SYSCALL,
	LEAF_READ, /* the number is an io_kind */
	LEAF_WRITE,
	LEAF_SIGNAL,
	LEAF_EVENT,
};

struct leaf {
	uint16_t kind, number;
};

void leaf_name(struct leaf leaf, char name[LEAF_NAME_SIZE]);
