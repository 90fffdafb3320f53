#include "ptop/runtimes/ruby/layout.h"

#include "common/base.h"

static const struct ruby_layout layouts[] = {
	{ 0, 56, 120, 8, true, 16 },   { 1, 64, 120, 12, true, 16 },  { 2, 64, 112, 12, false, 24 },
	{ 3, 56, 112, 12, false, 24 }, { 4, 56, 112, 12, false, 24 },
};

const struct ruby_layout *ruby_layout_find(int minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		if (layouts[i].minor == minor)
			return &layouts[i];
	return NULL;
}
