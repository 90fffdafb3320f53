/* Where each release of PHP keeps things. The tests compare these with its headers. */
#pragma once

#include "common/base.h"

struct php_layout {
	uint32_t api; /* a date, which each minor release changes */
	int globals_frame;
	int function_file; /* its first and last lines follow */
};

/* NULL for a release that is not supported. */
const struct php_layout *php_layout_find(uint32_t api);

/* The rest is the same in all of them. */
enum {
	PHP_TABLE_BUCKETS = 16,
	PHP_TABLE_USED = 24,
	PHP_MODULE_API = 4,
	PHP_FRAME_INSTRUCTION = 0,
	PHP_FRAME_FUNCTION = 24,
	PHP_FRAME_FLAGS = 40,
	PHP_FRAME_PREVIOUS = 48,
	PHP_INSTRUCTION_LINE = 24,
	PHP_FUNCTION_TYPE = 0,
	PHP_FUNCTION_NAME = 8,
	PHP_FUNCTION_CLASS = 16,
	PHP_CLASS_NAME = 8,
	PHP_STRING_FLAGS = 4,
	PHP_STRING_HASH = 8,
	PHP_STRING_LENGTH = 16,
	PHP_STRING_TEXT = 24,
};

enum {
	PHP_BUILT_IN_FUNCTION = 1,
	PHP_USER_FUNCTION = 2,
	PHP_EVALUATED_CODE = 4,
	PHP_FRAME_IS_ENTRY = 1 << 17,
	PHP_STRING_IS_PERMANENT = 1 << 6 | 1 << 8, /* and interned */
};
