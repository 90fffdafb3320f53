/* Each NAME_test.c is one program, run under ASan and UBSan, that lists its tests with UNIT_TESTS(). */
#pragma once

#include <check.h>

#include "common/base.h"

int unit_run(const char *name, const TTest *const *tests, size_t count);

#define UNIT_TESTS(name, ...)                                    \
	int main(void)                                           \
	{                                                        \
		const TTest *tests[] = { __VA_ARGS__ };          \
		return unit_run(name, tests, ARRAY_SIZE(tests)); \
	}

#define assert_contains(text, part) ck_assert_msg(strstr(text, part), "'%s' lacks '%s'", text, part)
